"""`floorcast evaluate`."""

import typer

from floorcast.cli.options import (
    AuctionOption,
    ConfigOption,
    JsonOption,
    LogsArgument,
    ModelsOption,
    ReportOption,
    report_skipped_model,
)
from floorcast.cli.progress import progress_bar


def register(app: typer.Typer) -> None:
    example = "floorcast evaluate later.csv --auction second --models saved_models --report r.html"
    app.command(epilog=f"Example: {example}")(evaluate)


def evaluate(
    logs: LogsArgument,
    auction: AuctionOption,
    models: ModelsOption,
    report: ReportOption = None,
    json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Score a trained model on a later log: do its promises hold, and what would it have earned?"""
    import orjson

    from floorcast.auctions.reader import Needs, Skipped, read_log
    from floorcast.cli.tables import print_results
    from floorcast.evaluation.model_report import report_on
    from floorcast.settings import load_settings
    from floorcast.workflows import evaluate as evaluating

    settings, skipped = load_settings(config), Skipped()
    model = evaluating.model_to_evaluate(models, auction, settings, report_skipped_model)
    needs = Needs.OUTCOMES_OR_TRUE_BIDS
    log = read_log(logs, settings, auction=auction, needs=needs, skipped=skipped)
    with progress_bar() as show:
        found = evaluating.evaluate(model, log, settings, lambda rows: show("Scoring", rows, None))
    for line in skipped.lines():
        typer.echo(line, err=True)
    if report:
        evaluating.write_report(found, report)
        typer.echo(f"Wrote {report}", err=True)
    if json:
        typer.echo(orjson.dumps(found, option=orjson.OPT_INDENT_2))
    else:
        told = report_on(found)
        print_results(told.verdict, told.tables, told.findings)
