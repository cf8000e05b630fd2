"""One run of `uplift --brake`, from the logs to what it says."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from floorcast.analysis.brake.evidence import recent_experiment
from floorcast.analysis.brake.rule import LOOK_BACK_DAYS
from floorcast.analysis.brake.run import BrakeRun, Standing
from floorcast.analysis.settled.verdict import auctions_in, settled_verdict
from floorcast.analysis.uplift.result import is_experiment, measure_experiment
from floorcast.analysis.uplift.totals import ArmRows, arms_to_compare
from floorcast.ingest.incremental import kept_store
from floorcast.ingest.skipped import Skipped
from floorcast.model_store.brake_runs import note_brake_run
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
        arm_rows = ArmRows(store, arms_to_compare(store, settings, 0, skipped), cuts=cuts)
        experiment = recent_experiment(arm_rows, skipped)
        runs = {
            auction: BrakeRun(auction, arm_rows, experiment.totals, state, models, settings)
            for auction, state in before.items()
        }
        standings = {auction: run.apply() for auction, run in runs.items()}
        found = {auction: runs[auction].evidence for auction in auctions_in(store)}
        settled = {auction: settled_verdict(each) for auction, each in found.items() if each}
        left_out, held = store.lines("revenue"), store.held("revenue")
    blind = {auction: each for auction, each in standings.items() if each.blind}
    note_brake_run(models, blind)
    findings = [*describe_brakes(standings), *left_out]
    document: dict[str, object] = {"arms": {}, "settled": None, "held_hours": held_as_json(held)}
    if is_experiment(experiment.totals):
        result = measure_experiment(experiment, settings).with_settled(settled)
        report = report_on_uplift(result, experiment.usable(), findings)
        document |= result.as_json()
    else:
        verdict = "No verdict: there are no rows of both control and another arm."
        report = Report("Uplift against control", verdict, [], findings)
    document["brake"] = {auction: _as_json(each) for auction, each in standings.items()}
    return Findings(report, document, describe_brakes(blind) + left_out)


def _as_json(standing: Standing) -> dict[str, object]:
    brake = standing.brake
    return {
        "paused": brake.paused,
        "blind": standing.blind,
        "reason": brake.reason,
        "sites": [{site.column: site.value, "reason": why} for site, why in brake.sites.items()],
        "walked_back": standing.walked_back,
    }
