"""`floorcast uplift`."""

from pathlib import Path
from typing import Annotated

import typer

from floorcast.auctions.progress import counted
from floorcast.cli.options import ConfigOption, JsonOption, LogsArgument, ReportOption
from floorcast.cli.output import present, warn
from floorcast.cli.progress import progress_bar


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: floorcast uplift logs/ --report uplift.html")(uplift)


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

    from floorcast.auctions.reader import Skipped, read_log
    from floorcast.evaluation.brake import apply_brakes
    from floorcast.evaluation.ledger import build_ledger
    from floorcast.evaluation.uplift import measure_uplift
    from floorcast.evaluation.uplift_report import report_on_uplift
    from floorcast.pricing.pause import read_brakes
    from floorcast.settings import load_settings

    settings, skipped = load_settings(config), Skipped()
    brakes = read_brakes(models) if models else {}
    cuts = {auction: state.since for auction, state in brakes.items() if state.since}
    with progress_bar() as show:
        log = counted(read_log(logs, settings, skipped=skipped), show, "Reading")
        ledger = build_ledger(log, skipped, cuts)
        show("Comparing", skipped.rows_read, None)
        if models:
            brakes = apply_brakes(ledger, models, brakes, settings.uplift.false_alarm_rate)
        result = measure_uplift(ledger, settings)
    warn(skipped.lines())
    states = {name: {"paused": b.paused, "reason": b.reason} for name, b in brakes.items()}
    document = result.as_json() | ({"brake": states} if brake else {})
    present(report_on_uplift(result, ledger, brakes), report, document if json else None)
