"""One run of `uplift --brake`, from the logs to what it says."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from floorcast.analysis.brake.evidence import recent_experiment
from floorcast.analysis.brake.rule import LOOK_BACK_DAYS
from floorcast.analysis.brake.run import apply_brakes
from floorcast.analysis.uplift.result import is_experiment, measure_experiment
from floorcast.ingest.incremental import kept_store
from floorcast.ingest.skipped import Skipped
from floorcast.model_store.pause import read_brakes
from floorcast.progress import Progress
from floorcast.reports.report import Report
from floorcast.reports.uplift_report import describe_brakes, report_on_uplift
from floorcast.settings import Settings
from floorcast.store.database import opened_database
from floorcast.store.store import held_as_json
from floorcast.workflows.uplift import Findings

# Version 0.2 kept the brake's totals here, among the models.
OLD_TOTALS_FOLDER = ".brake-totals"


def run_brake(
    logs: Sequence[Path], models: Path, settings: Settings, skipped: Skipped, progress: Progress
) -> Findings:
    before = read_brakes(models)
    shutil.rmtree(models / OLD_TOTALS_FOLDER, ignore_errors=True)
    cuts = {auction: state.since for auction, state in before.items() if state.since}
    with (
        opened_database(settings.train.scratch_dir) as database,
        kept_store(database, logs, settings, skipped, LOOK_BACK_DAYS, progress) as store,
    ):
        progress("Comparing", 0, None)
        experiment = recent_experiment(store, settings, cuts, skipped)
        hours, left_out, held = store.hours, store.lines("revenue"), store.held("revenue")
    brakes, blind = apply_brakes(experiment.totals, hours, models, before, settings)
    findings = [*describe_brakes(brakes), *left_out]
    document: dict[str, object] = {"arms": {}, "held_hours": held_as_json(held)}
    if is_experiment(experiment.totals):
        result = measure_experiment(experiment, settings)
        report = report_on_uplift(result, experiment.usable(), findings)
        document |= result.as_json()
    else:
        verdict = "No verdict: there are no rows of both control and another arm."
        report = Report("Uplift against control", verdict, [], findings)
    document["brake"] = {
        auction: {"paused": state.paused, "blind": auction in blind, "reason": state.reason}
        for auction, state in brakes.items()
    }
    return Findings(report, document, describe_brakes({k: brakes[k] for k in blind}) + left_out)
