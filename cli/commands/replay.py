"""`floorcast replay`"""

import json

import typer

from floorcast.cli.options import (
    AuctionOption,
    ConfigOption,
    JsonOption,
    LogsArgument,
    ReportOption,
)
from floorcast.cli.progress import progress_bar


def register(app: typer.Typer) -> None:
    example = "Example: floorcast replay log.csv --auction first --report replay.html"
    app.command(epilog=example)(replay)


def replay(
    logs: LogsArgument,
    auction: AuctionOption,
    report: ReportOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Run a log in time order, and score online estimators of the top bid by hour."""
    from floorcast.auctions.reader import Skipped, read_log
    from floorcast.cli.tables import print_results
    from floorcast.evaluation import replay as replaying
    from floorcast.evaluation.replay_report import findings, tables, verdict, write_report
    from floorcast.settings import load_settings

    settings, skipped = load_settings(config), Skipped()
    with progress_bar() as show:
        show("Reading", 0, None)
        chunks = read_log(logs, settings, auction=auction, skipped=skipped)
        bids = replaying.top_bids(chunks, auction, skipped)
        result = replaying.replay(
            bids, settings.currency, lambda rows: show("Replaying", rows, bids.height)
        )
    for line in skipped.lines():
        typer.echo(line, err=True)
    if report:
        write_report(report, result)
    if as_json:
        typer.echo(json.dumps(result.as_json(), indent=2))
    else:
        print_results(verdict(result), tables(result), findings(result))
