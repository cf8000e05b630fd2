"""`floorcast uplift`."""

from pathlib import Path
from typing import Annotated

import typer

from floorcast.cli.app import app
from floorcast.cli.options import ConfigOption, JsonOption, LogsArgument, ReportOption
from floorcast.cli.output import present, warn
from floorcast.cli.progress import progress_bar
from floorcast.progress import counted


@app.command(epilog="Example: floorcast uplift logs/ --report uplift.html")
def uplift(
    logs: LogsArgument,
    report: ReportOption = None,
    json: JsonOption = False,
    brake: Annotated[
        bool, typer.Option("--brake", help="Pause a model that is losing to control.")
    ] = False,
    models: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The models folder, for --brake.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Measure each arm's revenue and fill rate against control."""
    if brake != (models is not None):
        raise typer.BadParameter("--brake and --models go together")

    from floorcast.experiments.brake import apply_brakes
    from floorcast.experiments.unit_totals import total_by_unit
    from floorcast.experiments.uplift import measure_uplift
    from floorcast.logs.reader import Skipped, read_log
    from floorcast.model_store.pause import read_brakes
    from floorcast.reports.uplift_report import report_on_uplift
    from floorcast.settings import load_settings

    settings, skipped = load_settings(config), Skipped()
    brakes = read_brakes(models) if models else {}
    cuts = {auction: state.since for auction, state in brakes.items() if state.since}
    with progress_bar() as show:
        log = counted(read_log(logs, settings, skipped=skipped), show, "Reading")
        unit_totals = total_by_unit(log, skipped, cuts)
        show("Comparing", skipped.rows_read, None)
        if models:
            brakes = apply_brakes(unit_totals, models, brakes, settings.uplift.false_alarm_rate)
        result = measure_uplift(unit_totals, settings)
    warn(skipped.lines())
    states = {name: {"paused": b.paused, "reason": b.reason} for name, b in brakes.items()}
    document = result.as_json() | ({"brake": states} if brake else {})
    present(report_on_uplift(result, unit_totals, brakes), report, document if json else None)
