"""Gives each rule its floor, in the model's group and in the exploring ones."""

from collections.abc import Iterator

import numpy as np

from floorcast.arrays import Flags, Floats
from floorcast.export.prebid.bidder_floors import BidderOutlook
from floorcast.export.prebid.cells import Cells
from floorcast.export.prebid.rule_table import BIDDER, DECIMALS, Key, RuleTable
from floorcast.export.prebid.rules import Choice
from floorcast.ingest.prebid.ad_unit_column import ANY
from floorcast.pricing.shared_floors import explored_floors
from floorcast.settings import Settings

# Each group repeats every rule, so only four of a draw's nine steps get one. The two ends come
# first, since they teach most and a small share of exploration fills only the first groups.
EXPLORED_STEPS = (8, 0, 6, 2)
# The shares of its margin that a rule keeps, in turn, until its traffic is within the risk. Most
# rules need only a small cut, so the first ones are close together.
RETREAT = (0.95, 0.9, 0.82, 0.73, 0.63, 0.52, 0.4, 0.27, 0.13, 0)


class _Covered:
    """The cells that one rule covers, and the floors that they leave it."""

    def __init__(self, cells: Cells, own: Flags) -> None:
        self._cells, self._own = cells, own
        prices, self._allowed = cells.prices, cells.allowed[own].all(axis=0)
        self._laddered = bool(cells.laddered[own].any())
        self.lowest, self._highest = cells.lowest[own].max(), cells.highest[own].min()
        # The model's floor is always from `least` to `_most`, which keeps a file in agreement with
        # the policy. Only a rule that covers no real traffic has no floors of the policy to go by.
        ends = cells.least_floor[own].min(), cells.most_floor[own].max()
        self.least, self._most = np.clip(sorted(ends), self.lowest, self._highest)
        if (risky := cells.risky[own].any(axis=0)).any():
            safe = self._allowed & ~risky
            self._highest = prices[safe].max() if safe.any() else prices[self._allowed].min()
            self._allowed &= prices <= self._highest
        self._prices = prices[self._allowed]
        if self._laddered:
            self.least = self._prices[np.abs(self._prices - self.least).argmin()]

    def best(self) -> float:
        """The floor that is worth most, among those within the risk on all these cells together."""
        prices, own = self._cells.prices, self._own
        usable = self._allowed & (prices >= self.least) & (prices <= self._most)
        usable &= self._cells.values.over_risk[own].sum(axis=0) <= 0
        if not usable.any():
            return float(self.least)
        return float(prices[usable][self._cells.worth[own].sum(axis=0)[usable].argmax()])

    def explored(self, floor: float, settings: Settings) -> list[float]:
        """The floor of each step of the policy's draw."""
        weights = self._cells.weight[self._own]
        level = self._cells.level[self._own] @ weights / (weights.sum() or 1)
        ladder = self._prices if self._laddered else ()
        drawn = explored_floors(settings, floor, self.lowest, self._highest, level, ladder)
        return [round(each, DECIMALS) for each in drawn]

    def cut(self, floor: float, share: float, base: float) -> float:
        """The allowed price that keeps at most this share of the floor's margin above `base`."""
        below = self._prices[self._prices <= base + share * (floor - base)]
        return min(float(below.max(initial=max(base, self._prices[0]))), floor)


def rule_tables(
    cells: Cells, choice: Choice, settings: Settings, bidders: BidderOutlook | None
) -> Iterator[RuleTable]:
    """The model's table, and then one for each of EXPLORED_STEPS."""
    rules = {key: _Covered(cells, choice.rule_of == at) for at, key in enumerate(choice.keys)}
    model = RuleTable(cells.fields, {key: rule.best() for key, rule in rules.items()})
    if bidders:
        bases = {key: rule.least for key, rule in rules.items()}
        model = _within_joint_risk(model, rules, bases, bidders, bidders.risks)
    yield model
    draws = {key: rule.explored(model.floors[key], settings) for key, rule in rules.items()}
    turns, bases = _turns(model), {key: rule.lowest for key, rule in rules.items()}
    for group in range(len(EXPLORED_STEPS)):
        steps = {key: EXPLORED_STEPS[(group + turns[key]) % len(EXPLORED_STEPS)] for key in rules}
        table = RuleTable(cells.fields, {key: draws[key][step] for key, step in steps.items()})
        if bidders:
            table = _within_joint_risk(table, rules, bases, bidders, bidders.max_risks)
        yield table


def _turns(table: RuleTable) -> dict[Key, int]:
    """Bidders take the steps in turn, so that in each group some are up and some are down."""
    if BIDDER not in table.fields:
        return dict.fromkeys(table.floors, 0)
    names, at = [ANY, *sorted(table.values_of(BIDDER))], table.fields.index(BIDDER)
    return {key: names.index(key[at]) for key in table.floors}


def _within_joint_risk(
    table: RuleTable,
    rules: dict[Key, _Covered],
    bases: dict[Key, float],
    bidders: BidderOutlook,
    risks: Floats,
) -> RuleTable:
    """Lower rules towards their `bases` while too often no bidder would meet its own floor."""
    if np.isnan(risks).all():
        return table
    lowered = RuleTable(table.fields, dict(table.floors))
    for share in RETREAT:
        if not (keys := bidders.too_risky(lowered, risks)):
            break
        for key in keys:
            lowered.floors[key] = rules[key].cut(table.floors[key], share, bases[key])
    return lowered
