"""`floorcast replay`."""

from floorcast.cli.app import app
from floorcast.cli.options import (
    AuctionOption,
    ConfigOption,
    JsonOption,
    LogsArgument,
    ReportOption,
)
from floorcast.cli.output import present, warn
from floorcast.cli.progress import progress_bar
from floorcast.progress import counted


@app.command(epilog="Example: floorcast replay log.csv --auction first --report replay.html")
def replay(
    logs: LogsArgument,
    auction: AuctionOption,
    report: ReportOption = None,
    json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Run a log in time order, and score online estimators of the top bid by hour."""
    from floorcast.ingest.logs import read_log
    from floorcast.ingest.skipped import Skipped
    from floorcast.replay import scoring as replaying
    from floorcast.reports.replay_report import report_on_replay
    from floorcast.settings import load_settings

    settings, skipped = load_settings(config), Skipped()
    with progress_bar() as show:
        log = read_log(logs, settings, auction=auction, skipped=skipped, singly=True, progress=show)
        bids = replaying.top_bids(counted(log, show, "Reading"), auction, skipped)
        result = replaying.replay(bids, settings.currency, show)
    warn(skipped.lines())
    present(report_on_replay(result), report, result.as_json() if json else None)
