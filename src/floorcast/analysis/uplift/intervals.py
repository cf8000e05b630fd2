"""Intervals for the relative difference in a total per request, by dealing the units again.

A few users and a few sales make much of the revenue, and control is small, so a normal interval
covers too seldom. This one holds every ratio that a studentised permutation test accepts. That
test is exact when the arms differ by a factor, and right in large samples however they differ.
"""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np
import polars as pl
from scipy import sparse

from floorcast.analysis.uplift.contrast import Contrast
from floorcast.arrays import Floats
from floorcast.estimate import Estimate

# The chance of missing the truth on each side.
TAIL = 0.025
# At least this many deals, and enough for this many of them to lie in a tail.
DEALS, IN_A_TAIL = 2000, 10
# Units are pooled into groups of one size, this many on the smaller side, to bound the work.
BUNDLES = 100
# With fewer units on a side, one of them decides the result.
FEWEST_UNITS = 30
# This finds an end of the interval to a millionth.
HALVINGS = 20


def relative_change(
    contrast: Contrast, column: str, per: str = "requests", tail: float = TAIL
) -> Estimate:
    """How far the treated side's `column` over `per` is from control's, as a fraction of it."""
    sides = contrast.treated, contrast.control
    if not contrast.fewest_units or not contrast.control[column].sum():
        return Estimate()
    treated_rate, control_rate = (
        float(side[column].sum()) / float(side[per].sum()) for side in sides
    )
    estimate = treated_rate / control_rate - 1
    if contrast.fewest_units < FEWEST_UNITS:
        return Estimate(estimate)

    size = max(1, contrast.fewest_units / BUNDLES)
    treated, control = (_groups(side.select(total=column, per=per), size) for side in sides)
    test = _PermutationTest(treated, control, tail)
    middle = treated_rate / (treated_rate + control_rate)
    low, high = _edge(test.too_low, middle, 0), _edge(test.too_high, middle, 1)
    return Estimate(estimate, low / (1 - low) - 1, high / (1 - high) - 1 if high < 1 else math.nan)


def widened(change: Estimate, variance: float, tail: float) -> Estimate:
    """With more noise, of this variance in the log of the ratio, that is independent of its own."""
    if not change.value > -1:
        return change
    middle, margin = 1 + change.value, -NormalDist().inv_cdf(tail) * math.sqrt(variance)

    def end(old: float, side: int) -> float:
        if not old > -1:
            return old
        return middle * math.exp(side * math.hypot(math.log((1 + old) / middle), margin)) - 1

    return Estimate(change.value, end(change.low, -1), end(change.high, 1))


def _groups(side: pl.DataFrame, size: float) -> Floats:
    """For each group's total y over n requests: y, n, y², yn, n² and 1."""
    count = round(side.height / size)
    group = np.arange(side.height) % count
    y, n = (np.bincount(group, column.to_numpy()) for column in side)
    return np.column_stack([y, n, y * y, y * n, n * n, np.ones(count)])


class _PermutationTest:
    """A ratio r is given as its balance r / (1 + r), so that 0 to 1 holds every ratio."""

    # The power of y in each column of `_groups`.
    POWERS = np.array([1, 0, 2, 1, 0, 0])[:, None]

    def __init__(self, treated: Floats, control: Floats, tail: float) -> None:
        self._tail, deals = tail, max(DEALS, round(IN_A_TAIL / tail))
        # The halves of a row are the sums that come from each side, which are scaled apart.
        groups = np.block([[treated, np.zeros_like(treated)], [np.zeros_like(control), control]])
        total = groups.sum(axis=0)
        dealt = _deals(len(groups), min(len(treated), len(control)), deals) @ groups
        as_treated = dealt if len(treated) < len(control) else total - dealt
        as_treated = np.vstack([groups[: len(treated)].sum(axis=0), as_treated])
        self._sums = np.ascontiguousarray([as_treated.T, (total - as_treated).T])

    def too_low(self, balance: float) -> bool:
        scores = self._scores(balance)
        return bool(np.mean(scores >= scores[0]) <= self._tail)

    def too_high(self, balance: float) -> bool:
        scores = self._scores(balance)
        return bool(np.mean(scores <= scores[0]) <= self._tail)

    def _scores(self, balance: float) -> Floats:
        """Welch's t once the ratio is undone: for the real arms first, then for each deal."""
        sums = self._sums[:, :6] * (1 - balance) ** self.POWERS
        sums += self._sums[:, 6:] * balance**self.POWERS
        y, n, yy, yn, nn, count = sums.swapaxes(0, 1)
        rate = y / n
        variance = (yy - 2 * rate * yn + rate * rate * nn) / (n * n) * count / (count - 1)
        return np.asarray((rate[0] - rate[1]) / np.sqrt(np.maximum(variance.sum(axis=0), 1e-30)))


def _deals(groups: int, hand: int, deals: int) -> sparse.csr_array:
    """A row for each deal, marking `hand` random groups. One shuffle yields many deals."""
    rng, each = np.random.default_rng(0), groups // hand
    shuffles = rng.permuted(np.tile(np.arange(groups), (-(-deals // each), 1)), axis=1)
    marks = shuffles[:, : each * hand].ravel()[: deals * hand]
    starts = np.arange(deals + 1) * hand
    return sparse.csr_array((np.ones(len(marks)), marks, starts), shape=(deals, groups))


def _edge(rejected: Callable[[float], bool], inside: float, outside: float) -> float:
    """Where rejection begins, or `outside` if it never does."""
    for _ in range(HALVINGS):
        middle = (inside + outside) / 2
        inside, outside = (inside, middle) if rejected(middle) else (middle, outside)
    return outside
