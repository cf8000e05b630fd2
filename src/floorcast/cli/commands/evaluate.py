"""`floorcast evaluate`."""

from floorcast.cli.app import app
from floorcast.cli.options import (
    AuctionOption,
    ConfigOption,
    JsonOption,
    LogsArgument,
    ModelsOption,
    ReportOption,
)
from floorcast.cli.output import present, warn, warn_of_skipped_model
from floorcast.cli.progress import progress_bar
from floorcast.progress import counted


@app.command(
    epilog="Example: floorcast evaluate later.csv --auction second --models saved_models "
    "--report r.html"
)
def evaluate(
    logs: LogsArgument,
    auction: AuctionOption,
    models: ModelsOption,
    report: ReportOption = None,
    json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Score a trained model on a later log: do its promises hold, and what would it have earned?"""
    from floorcast.ingest.logs import read_test_log
    from floorcast.ingest.skipped import Skipped
    from floorcast.reports.model_report import report_on
    from floorcast.settings import load_settings
    from floorcast.workflows import evaluate as evaluating

    settings, skipped = load_settings(config), Skipped()
    model = evaluating.model_to_evaluate(models, auction, settings, warn_of_skipped_model)
    with progress_bar() as show:
        log = read_test_log(logs, settings, auction, skipped, show)
        found = evaluating.evaluate(model, counted(log, show, "Scoring"), settings)
    warn(skipped.lines())
    present(report_on(found), report, found if json else None)
