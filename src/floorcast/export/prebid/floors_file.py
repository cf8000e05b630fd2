"""The Prebid floors file, schema 2."""

import hashlib

import msgspec

from floorcast.export.prebid.current_file import CurrentFloors
from floorcast.export.prebid.plan import Plan
from floorcast.export.prebid.rule_table import DELIMITER, RuleTable
from floorcast.ingest.prebid.group_names import GroupName
from floorcast.model_store.climb import Climb
from floorcast.openrtb.bid_request import Json
from floorcast.settings import Settings


def arm_weights(settings: Settings, running: bool, climb: Climb | None) -> dict[str, int]:
    """Each arm's percentage. Nothing is held out or explored unless the model is `running`."""
    experiment = settings.experiment
    if climb:
        # It takes two exploring groups to show anything.
        share = min(experiment.explore, max(int(100 * climb.round.explore_share), 2) / 100)
        experiment = experiment.model_copy(update={"explore": share})
    return experiment.percentages() if running else {"off": 100}


def floors_file(
    plan: Plan, current: CurrentFloors, weights: dict[str, int], currency: str, model_version: str
) -> Json:
    """The file's `data` object."""
    main = "off" if "off" in weights else "model"
    control, control_currency = current.original or (current.table, currency)
    groups = [
        (main, "", _group(plan.model, weights[main], currency)),
        ("control", "", _group(control, weights.get("control", 0), control_currency)),
    ]
    for number, (step, table) in enumerate(plan.exploring.items()):
        # Weights are whole numbers, so the exploring share is dealt out a point at a time.
        weight = len(range(number, weights.get("explore", 0), len(plan.exploring)))
        groups.append(("explore", str(step), _group(table, weight, currency)))
    groups = [each for each in groups if each[2]["modelWeight"]]
    # The import uses this to tell which auctions ran under the same file.
    digest = hashlib.sha256(msgspec.json.encode(groups)).hexdigest()[:8]
    untold = {"noFloorSignalBidders": current.untold} if current.untold else {}
    return {
        "floorsSchemaVersion": 2,
        "floorProvider": "floorcast",
        "currency": currency,
        # A skipped auction has no floor at all, and this overrides a rate that the page has set.
        "skipRate": 0,
        **untold,
        "modelGroups": [
            {"modelVersion": str(GroupName(arm, model_version, digest, step))} | group
            for arm, step, group in groups
        ],
    }


def _group(table: RuleTable, weight: int, currency: str) -> Json:
    return {
        "modelWeight": weight,
        "skipRate": 0,
        "currency": currency,
        "schema": {"fields": list(table.fields), "delimiter": DELIMITER},
        "values": {DELIMITER.join(key): floor for key, floor in table.floors.items()},
    }
