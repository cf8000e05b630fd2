"""From logs to what `uplift` says of them."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from floorcast.analysis.segment_values import SegmentColumns
from floorcast.analysis.settled.verdict import settled_verdicts
from floorcast.analysis.uplift.ad_server import with_ad_server
from floorcast.analysis.uplift.experiment import experiment_in
from floorcast.analysis.uplift.result import measure_experiment
from floorcast.ingest.logs import temporary_store
from floorcast.ingest.skipped import Skipped
from floorcast.logs.files import find_files
from floorcast.progress import Progress
from floorcast.reports.report import Report
from floorcast.reports.uplift_report import report_on_uplift
from floorcast.settings import Settings
from floorcast.store.store import held_as_json


class Findings(NamedTuple):
    report: Report
    document: dict[str, object]
    # Lines of the report that a reader of the JSON should see too.
    warnings: list[str]


def run_uplift(
    logs: Sequence[Path],
    by: Sequence[str],
    ad_server: Sequence[Path],
    since: datetime | None,
    models: Path | None,
    settings: Settings,
    skipped: Skipped,
    progress: Progress,
) -> Findings:
    """`since` is a time in `logs.time_zone`. `models` may hold a baseline that the logs lack."""
    files, added = find_files(logs), find_files(ad_server)
    columns = SegmentColumns(by, files, settings)
    since = since and since.replace(tzinfo=ZoneInfo(settings.logs.time_zone))
    with temporary_store(files, settings, skipped, progress, extra=columns.extra) as store:
        progress("Comparing", 0, None)
        experiment = experiment_in(store, settings, skipped, since)
        if added:
            experiment = with_ad_server(experiment, added, settings, skipped)
        result, left_out = measure_experiment(experiment, settings, columns), store.lines("revenue")
        result = result.with_settled(settled_verdicts(store, models))
        document = {"held_hours": held_as_json(store.held("revenue"))} | result.as_json()
    return Findings(report_on_uplift(result, experiment.usable(), left_out), document, left_out)
