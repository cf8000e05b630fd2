"""`floorcast uplift`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from floorcast.cli.options import ConfigOption, JsonOption, LogsArgument, ReportOption
from floorcast.cli.progress import progress_bar


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: floorcast uplift logs/ --report uplift.html")(uplift)


def uplift(
    logs: LogsArgument,
    report: ReportOption = None,
    as_json: JsonOption = False,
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
    from floorcast.cli.tables import print_results
    from floorcast.evaluation.brake import apply_brakes
    from floorcast.evaluation.ledger import build_ledger
    from floorcast.evaluation.uplift import measure_uplift
    from floorcast.evaluation.uplift_report import findings, tables, verdict, write_report
    from floorcast.pricing.pause import read_brakes
    from floorcast.settings import load_settings

    settings, skipped = load_settings(config), Skipped()
    brakes = read_brakes(models) if models else {}
    cuts = {auction: state.since for auction, state in brakes.items() if state.since}
    with progress_bar() as show:
        show("Reading", 0, None)
        ledger = build_ledger(read_log(logs, settings, skipped=skipped), skipped, cuts)
        show("Comparing", skipped.rows_read, None)
        if models:
            brakes = apply_brakes(ledger, models, brakes, settings.uplift.false_alarm_rate)
        result = measure_uplift(ledger, settings)
    for line in skipped.lines():
        typer.echo(line, err=True)
    if report:
        write_report(report, result, ledger, findings(result, brakes))
    if as_json:
        states = {name: {"paused": b.paused, "reason": b.reason} for name, b in brakes.items()}
        typer.echo(json.dumps(result.as_json() | ({"brake": states} if brake else {}), indent=2))
    else:
        print_results(verdict(result), tables(result), findings(result, brakes))
