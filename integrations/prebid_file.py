"""The Prebid floors file, schema 2, within the limits that every host accepts."""

import hashlib
from dataclasses import dataclass

import orjson

from floorcast.integrations.bid_request import Json
from floorcast.settings import Settings
from floorcast.settings.policy import Experiment

MOST_FIELDS, MOST_RULES, MOST_BYTES = 3, 100, 60_000
DELIMITER, ANY = "|", "*"
# An exploring group's floors are the model's, times `explore_factor` to one of these powers.
EXPLORE_POWERS = (1, -1, 0.5, -0.5)
# What one group's rules may take, once each group has room for its other keys.
RULE_BYTES = MOST_BYTES // (1 + len(EXPLORE_POWERS)) - 500
# Events carry a group's modelVersion back, and the import reads the arm and the model from it.
VERSION_PATTERN = r"floorcast-(?P<arm>model|explore|off)-v(?P<model>\d*)-\w+"


@dataclass(frozen=True)
class FloorRule:
    # One value for each field.
    values: tuple[str, ...]
    floor: float
    # What the guardrails allow on every impression that the rule covers.
    lowest: float
    highest: float

    def explored(self, power: float, experiment: Experiment) -> float:
        # Multiples of a floor near zero would teach nothing.
        centre = self.floor if power == -1 else max(self.floor, experiment.explore_from)
        drawn = round(centre * float(experiment.explore_factor**power), 2)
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
    experiment = settings.experiment
    skip_rate = _percent(experiment.control) if running else 0
    # Prebid picks a group and then skips, so the holdout takes its share of every group.
    exploring = running and skip_rate < 100
    weight = _percent(min(experiment.explore / (1 - skip_rate / 100), 1)) if exploring else 0
    plans = [("model" if running else "off", 100 - weight, [rule.floor for rule in rules])]
    for number, power in enumerate(EXPLORE_POWERS):
        floors = [rule.explored(power, experiment) for rule in rules]
        plans.append(("explore", len(range(number, weight, len(EXPLORE_POWERS))), floors))

    groups: list[Json] = []
    for arm, share, floors in plans:
        values = {
            DELIMITER.join(rule.values): floor for rule, floor in zip(rules, floors, strict=True)
        }
        digest = hashlib.sha256(orjson.dumps([len(groups), fields, values])).hexdigest()[:8]
        group = {
            "modelVersion": f"floorcast-{arm}-v{model_version}-{digest}",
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
