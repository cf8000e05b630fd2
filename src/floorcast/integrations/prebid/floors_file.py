"""The Prebid floors file, schema 2, within the limits that every host accepts."""

import hashlib
from dataclasses import dataclass

import orjson
import polars as pl

from floorcast.auction import Auction
from floorcast.integrations.openrtb.bid_request import Json
from floorcast.pricing._arms import Arms
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import PredictedRows
from floorcast.settings import Settings
from floorcast.settings.policy import RULE_FIELDS

MOST_FIELDS, MOST_RULES, MOST_BYTES = 3, 100, 60_000
DELIMITER, ANY = "|", "*"
# Of the gateway's nine steps of exploration, those that get a group: the ends, and half-way.
EXPLORED_STEPS = (8, 0, 6, 2)
# What one group's rules may take, once each group has room for its other keys.
RULE_BYTES = MOST_BYTES // (1 + len(EXPLORED_STEPS)) - 500
# Events carry a group's modelVersion back, and the import reads the arm, the model and any
# step of exploration from it.
VERSION_PATTERN = r"floorcast-(?P<arm>model|explore|off)-v(?P<model>\d*)-\w+(?:-s(?P<step>[0-8]))?"


@dataclass(frozen=True)
class FloorRule:
    # One value for each field.
    values: tuple[str, ...]
    floor: float
    # What the guardrails allow on every impression that the rule covers.
    lowest: float
    highest: float

    def explored(self, step: int, arms: Arms, least_margin: float) -> float:
        drawn = round(
            arms.explored_floor(step, self.floor, self.lowest, self.highest, least_margin), 4
        )
        return min(max(drawn, self.lowest), self.highest)


def rule_bytes(values: tuple[str, ...]) -> int:
    return len(orjson.dumps(DELIMITER.join(values))) + len(":1234567.1234,")


def _percent(share: float) -> int:
    """Hosts take whole percentages. Only none is none, and only all is all."""
    return round(100 * share) if share in (0, 1) else min(max(round(100 * share), 1), 99)


def floors_file(
    fields: list[str], rules: list[FloorRule], settings: Settings, model_version: str, running: bool
) -> Json:
    """The file's `data` object. Nothing is held out or explored unless it is `running`."""
    experiment, arms = settings.experiment, Arms(settings.experiment)
    skip_rate = _percent(experiment.control) if running else 0
    # Prebid picks a group and then skips, so the holdout takes its share of every group.
    exploring = running and skip_rate < 100
    weight = _percent(min(experiment.explore / (1 - skip_rate / 100), 1)) if exploring else 0
    plans = [("model" if running else "off", 100 - weight, [rule.floor for rule in rules], "")]
    for number, step in enumerate(EXPLORED_STEPS):
        floors = [rule.explored(step, arms, experiment.explore_from) for rule in rules]
        plans.append(
            ("explore", len(range(number, weight, len(EXPLORED_STEPS))), floors, f"-s{step}")
        )

    groups: list[Json] = []
    for arm, share, floors, suffix in plans:
        values = {
            DELIMITER.join(rule.values): floor for rule, floor in zip(rules, floors, strict=True)
        }
        digest = hashlib.sha256(orjson.dumps([len(groups), fields, values])).hexdigest()[:8]
        group = {
            "modelVersion": f"floorcast-{arm}-v{model_version}-{digest}{suffix}",
            "modelWeight": share,
            "skipRate": skip_rate,
            "currency": settings.currency,
            "schema": {"fields": fields, "delimiter": DELIMITER},
            "values": values,
        }
        groups += [group] if share else []
    return {
        "floorsSchemaVersion": 2,
        "floorProvider": "floorcast",
        "currency": settings.currency,
        "skipRate": skip_rate,
        "modelGroups": groups,
    }


def with_explore_centres(log: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Undo `FloorRule.explored` for the rows that name its `step`."""
    arms, rows = Arms(settings.experiment), log["step"].is_not_null().arg_true()
    explored = log[rows]
    fields = explored.select(name for name in RULE_FIELDS if name in log)
    lowest = PredictedRows(Pricer(settings, {}), fields, Auction.FIRST).limits(0.5, None)["lowest"]
    centres = map(arms.centre_of, explored["step"].cast(pl.Int8), explored["floor"], lowest)
    empty = pl.Series("explore_centre", dtype=pl.Float64).clear(log.height)
    return log.with_columns(empty.scatter(rows, pl.Series(centres, dtype=pl.Float64)))
