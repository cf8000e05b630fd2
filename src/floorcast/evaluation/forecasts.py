"""How well a model forecasts whether an impression sells: log loss, accuracy and C-index."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from floorcast.arrays import Flags, Floats, Indices
from floorcast.evaluation.bids import Bids
from floorcast.evaluation.sums import Jackknifed, Mean, Sums, ratio

PROTOCOLS = ("fair", "dissertation")
# A forecast of certainty is scored as this far from it.
EDGE = 1e-6
# The C-index counts forecasts as tied within one of these steps of log odds, about 0.007 wide.
STEPS = 4096


@dataclass
class ForecastScores:
    protocol: str
    price_weighted: bool
    header_bid_rows: bool
    log_loss: Jackknifed | None
    accuracy: Jackknifed | None
    c_index: Jackknifed | None


class ForecastTally:
    """The fair protocol tests each row at its floor; the dissertation's, a sale at its price."""

    def __init__(self) -> None:
        self._views = {key: _View() for key in product(PROTOCOLS, (False, True), (False, True))}

    def add(self, bids: Bids, tested: Floats, promised: Floats) -> None:
        """`tested` is from `tested_prices`, and `promised` has the failure rates at them."""
        for (protocol, price_weighted, header_bid_rows), view in self._views.items():
            rows = np.flatnonzero(bids.has_outcome & ((bids.header > 0) | (not header_bid_rows)))
            column = PROTOCOLS.index(protocol)
            weights = tested[rows, column] if price_weighted else 1.0
            view.add(bids.group[rows], promised[rows, column], ~bids.sold[rows], weights)

    def result(self) -> list[ForecastScores]:
        """The plain fair scores come first. Views that had no rows are left out."""
        scores = [ForecastScores(*key, *view.result()) for key, view in self._views.items()]
        return [each for each in scores if each.log_loss]


def tested_prices(bids: Bids) -> Floats:
    """[rows, PROTOCOLS]."""
    return np.column_stack([bids.floor, np.where(bids.sold, bids.price, bids.floor)])


class _View:
    def __init__(self) -> None:
        self._loss, self._correct, self._ranks = Mean(), Mean(), Sums(2 * STEPS)

    def add(
        self, groups: Indices, promised: Floats, failed: Flags, weights: Floats | float
    ) -> None:
        promised = promised.clip(EDGE, 1 - EDGE)
        self._loss.add(groups, -np.log(np.where(failed, promised, 1 - promised)), weights)
        self._correct.add(groups, (promised > 0.5) == failed, weights)
        odds = np.log(promised / (1 - promised)) / -np.log(EDGE)
        steps = ((odds + 1) / 2 * STEPS).astype(np.int64).clip(0, STEPS - 1)
        self._ranks.add(groups, weights, steps + STEPS * failed)

    def result(self) -> tuple[Jackknifed | None, Jackknifed | None, Jackknifed | None]:
        sold, failed = np.split(self._ranks.by_cell(), 2, axis=1)
        concordant = (failed * (sold.cumsum(axis=1) - sold / 2)).sum(axis=1)
        c_index = ratio(concordant, sold.sum(axis=1) * failed.sum(axis=1))
        return self._loss.result(), self._correct.result(), c_index
