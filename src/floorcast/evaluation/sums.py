"""Running sums in fixed memory, and confidence intervals for any figure made from them.

Rows are dealt into groups by user, since one user's auctions are alike. Leaving out each group in
turn (the jackknife) shows how much a figure owes to chance.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from floorcast.arrays import Floats, Indices
from floorcast.estimate import Estimate

GROUPS = 20
# Student's t for a 95% interval, with GROUPS - 1 degrees of freedom.
T_95 = 2.093
# Zero, and every price of three significant digits from 0.001 up to a million.
PRICES = np.r_[0, np.outer(10.0 ** np.arange(-5, 4), np.arange(100, 1000)).ravel()].round(5)


class Jackknifed(Estimate):
    """An estimate that remembers its luck: the figure over all groups, then without each."""

    def __init__(self, replicated: Floats) -> None:
        value = float(replicated[0])
        margin = T_95 * float(np.sqrt((GROUPS - 1) * np.var(replicated[1:])))
        super().__init__(value, value - margin, value + margin)
        self._replicates = replicated

    def minus(self, other: Jackknifed) -> Jackknifed | None:
        """The difference from a figure on the same rows, whose luck it shares."""
        return estimate(self._replicates - other._replicates)

    def gain_over(self, other: Jackknifed) -> Jackknifed | None:
        return ratio(self._replicates - other._replicates, other._replicates)


class Sums:
    """For each group, a sum in each of `cells` cells."""

    def __init__(self, cells: int = 1) -> None:
        self._sums = np.zeros((GROUPS, cells))

    def add(self, groups: Indices, values: ArrayLike = 1.0, cells: Indices | int = 0) -> None:
        places = groups * self._sums.shape[1] + cells
        np.add.at(self._sums.reshape(-1), places, np.asarray(values, dtype=np.float64))

    def by_cell(self) -> Floats:
        """[replicates, cells]: the sums over all groups, then without each one."""
        return replicates(self._sums)

    def total(self) -> Floats:
        return replicates(self._sums.sum(axis=1))


class Mean:
    """A weighted mean that is unknown if any of its values is."""

    def __init__(self) -> None:
        self._values, self._weights = Sums(), Sums()

    def add(self, groups: Indices, values: NDArray[Any], weights: Floats | float = 1.0) -> None:
        self._values.add(groups, values * weights)
        self._weights.add(groups, weights)

    def result(self) -> Jackknifed | None:
        return ratio(self._values.total(), self._weights.total())


def replicates(by_group: Floats) -> Floats:
    total = by_group.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - by_group])


def estimate(replicated: Floats) -> Jackknifed | None:
    """None where the rows do not settle the figure."""
    return Jackknifed(replicated) if np.isfinite(replicated[0]) else None


def mean_of(figures: list[Jackknifed | None]) -> Jackknifed | None:
    known = [each._replicates for each in figures if each]
    return estimate(np.mean(known, axis=0)) if known and len(known) == len(figures) else None


def ratio(above: Floats, below: Floats) -> Jackknifed | None:
    return estimate(quotient(above, below))


def quotient(above: Floats, below: Floats) -> Floats:
    return np.asarray(above / np.where(below > 0, below, np.nan))


def price_cells(prices: Floats) -> Indices:
    """The place of the highest of PRICES that each price reaches."""
    return np.searchsorted(PRICES, prices, side="right") - 1


def median_price(counts: Floats) -> Floats:
    """From counts in the cells of PRICES, [replicates, cells]."""
    passed = counts.cumsum(axis=1)
    total = passed[:, -1:]
    lower, upper = (PRICES[(passed >= rank / 2).argmax(axis=1)] for rank in (total, total + 1))
    return np.where(total[:, 0] > 0, (lower + upper) / 2, np.nan)
