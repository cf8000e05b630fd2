"""`floorcast compare`."""

from typing import Annotated

import typer

from floorcast.cli.app import app
from floorcast.cli.options import (
    AuctionOption,
    ConfigOption,
    JsonOption,
    LogsArgument,
    ReportOption,
    SeedOption,
)
from floorcast.cli.output import present, warn
from floorcast.cli.progress import progress_bar


@app.command(
    epilog="Example: floorcast compare log.csv --auction second --model landscape "
    "--model ps:shape=2"
)
def compare(
    logs: LogsArgument,
    auction: AuctionOption,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A model, with any settings. Repeat it. By default, the quick ones.",
        ),
    ] = None,
    test_share: Annotated[
        float, typer.Option(min=0.01, max=0.9, help="The latest share of the log, to test on.")
    ] = 0.2,
    seed: SeedOption = 0,
    report: ReportOption = None,
    json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Train several models on the earlier part of a log, and rank them on the later part."""
    from floorcast.ingest.logs import read_test_log
    from floorcast.ingest.skipped import Skipped
    from floorcast.reports.comparison_report import report_on_comparison
    from floorcast.settings import load_settings

    settings, skipped = load_settings(config), Skipped()
    with progress_bar() as show:
        log = read_test_log(logs, settings, auction, skipped, show)
        from floorcast.workflows import compare as comparing

        found = comparing.compare(log, auction, settings, model or (), test_share, seed, show)
    warn(skipped.lines())
    present(report_on_comparison(found), report, found if json else None)
