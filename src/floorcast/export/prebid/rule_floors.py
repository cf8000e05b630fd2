"""Each rule's floor in the model's group and in the exploring ones."""

from collections.abc import Iterator

import numpy as np

from floorcast.arrays import Flags, Floats
from floorcast.export.prebid.bidder_floors import BidderFloors
from floorcast.export.prebid.cells import Cells
from floorcast.export.prebid.guardrails import nearest
from floorcast.export.prebid.rule_table import BIDDER, Key, RuleTable
from floorcast.export.prebid.rules import Choice
from floorcast.ingest.prebid.ad_unit_column import ANY
from floorcast.pricing._arms import Arms
from floorcast.settings.policy import ExperimentSettings

# Of the gateway's nine steps of exploration, those that get a group: the ends, and half-way.
EXPLORED_STEPS, MIDDLE_STEP = (8, 0, 6, 2), 4
# As in the gateway, exploration reaches at least this share of the price level.
LEAST_MARGIN = 0.25
# The shares of its margin that a rule keeps, in turn, until its traffic is within the risk.
RETREAT = (0.95, 0.9, 0.82, 0.73, 0.63, 0.52, 0.4, 0.27, 0.13, 0)


class _Rule:
    def __init__(self, cells: Cells, own: Flags) -> None:
        self._cells, self._own = cells, own
        prices, self._allowed = cells.prices, cells.allowed[own].all(axis=0)
        self._lowest, self._highest = cells.lowest[own].max(), cells.highest[own].min()
        if (risky := cells.risky[own].any(axis=0)).any():
            safe = self._allowed & ~risky
            self._highest = prices[safe].max() if safe.any() else prices[self._allowed].min()
            self._allowed &= prices <= self._highest
        self._steps = prices[self._allowed]

    def best(self) -> float:
        """Within the guardrails, and within the risk on the rule's traffic as a whole."""
        prices, values, own = self._cells.prices, self._cells.values, self._own
        least = max(values.least[own].sum() / max(values.steered[own].sum(), 1e-9), self._steps[0])
        within_risk = (values.excess[own].sum(axis=0) <= 0) | (prices <= least + 1e-6)
        worth = self._cells.worth[own].sum(axis=0)
        return float(prices[np.where(self._allowed & within_risk, worth, -np.inf).argmax()])

    def explored(self, floor: float, step: int, arms: Arms, least_margin: float) -> float:
        cells, lowest, highest = self._cells, self._lowest, self._highest
        level = cells.values.level[self._own].sum() / max(cells.weight[self._own].sum(), 1e-9)
        margin = max(least_margin, LEAST_MARGIN * max(lowest, level))

        def drawn(step: int, around: float) -> float:
            price = round(arms.explored_floor(step, around, lowest, highest, margin), 4)
            return float(min(max(price, lowest), highest))

        if not cells.laddered[self._own].any():
            return drawn(step, floor)
        middle = nearest(self._steps[self._steps > lowest], drawn(MIDDLE_STEP, floor), floor)
        return nearest(self._steps, drawn(step, middle), floor)

    def cut(self, floor: float, share: float) -> float:
        """The allowed price that keeps at most this share of the floor's margin."""
        wanted = self._steps[0] + share * max(floor - self._steps[0], 0)
        return min(float(self._steps[self._steps <= wanted][-1]), floor)


def rule_tables(
    cells: Cells, choice: Choice, experiment: ExperimentSettings, bidders: BidderFloors | None
) -> Iterator[RuleTable]:
    """The model's, and then one for each of EXPLORED_STEPS."""
    rules = {key: _Rule(cells, choice.rule_of == at) for at, key in enumerate(choice.keys)}
    model = RuleTable(cells.fields, {key: rule.best() for key, rule in rules.items()})
    if bidders:
        model = _within_joint_risk(model, rules, bidders, bidders.risks)
    yield model
    arms, turns = Arms(experiment), _turns(model)
    for group in range(len(EXPLORED_STEPS)):
        steps = {key: EXPLORED_STEPS[(group + turns[key]) % len(EXPLORED_STEPS)] for key in rules}
        floors = {
            key: rule.explored(model.floors[key], steps[key], arms, experiment.explore_from)
            for key, rule in rules.items()
        }
        table = RuleTable(cells.fields, floors)
        yield _within_joint_risk(table, rules, bidders, bidders.max_risks) if bidders else table


def _turns(table: RuleTable) -> dict[Key, int]:
    """Bidders take the steps in turn, so that in each group some are up and some are down."""
    if BIDDER not in table.fields:
        return dict.fromkeys(table.floors, 0)
    names, at = [ANY, *sorted(table.values_of(BIDDER))], table.fields.index(BIDDER)
    return {key: names.index(key[at]) for key in table.floors}


def _within_joint_risk(
    table: RuleTable, rules: dict[Key, _Rule], bidders: BidderFloors, limits: Floats
) -> RuleTable:
    """The risk is the chance that no bidder meets its own floor."""
    if np.isnan(limits).all():
        return table
    lowered = RuleTable(table.fields, dict(table.floors))
    for share in RETREAT:
        if not (keys := bidders.too_risky(lowered, limits)):
            break
        for key in keys:
            lowered.floors[key] = rules[key].cut(table.floors[key], share)
    return lowered
