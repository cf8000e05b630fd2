"""What the floors served at a risk would have done."""

from dataclasses import dataclass

import numpy as np

from floorcast.arrays import Floats
from floorcast.auction import Auction
from floorcast.evaluation.bids import Bids
from floorcast.evaluation.sums import (
    PRICES,
    Jackknifed,
    Mean,
    Sums,
    estimate,
    median_price,
    price_cells,
    quotient,
)

RISKS = (0.1, 0.2, 0.3, 0.4, 0.5)


@dataclass
class Coverage:
    # The share of top bids that reach their floor, the median of those floors, and the product.
    picp: Jackknifed
    morp: Jackknifed | None
    er: Jackknifed | None


@dataclass
class RiskScores:
    risk: float
    median_floor: float
    # The mean failure rate in the answers. Limits, such as a header bid, can put it off the risk.
    promised: float
    failure_rate: Jackknifed | None
    # The lowest and the highest failure rate that agree with the log.
    failure_bounds: tuple[float, float]
    pinball_loss: Jackknifed | None
    # For each impression, if the bids stay as they were.
    revenue: Jackknifed | None
    all_impressions: Coverage | None
    sold_impressions: Coverage | None


class RiskTally:
    def __init__(self, auction: Auction, risk: float, sold: CoverageTally) -> None:
        self._auction, self._risk = auction, risk
        self._floors = Sums(len(PRICES))
        self._promised, self._surely, self._maybe = Mean(), Mean(), Mean()
        self._pinball, self._revenue = Mean(), Mean()
        self._all, self._sold = CoverageTally(), sold

    def add(self, bids: Bids, floors: Floats, soft_floors: Floats, promised: Floats) -> None:
        surely, maybe = bids.fails(floors)
        cells, error = price_cells(floors), bids.top - floors
        self._floors.add(bids.group, cells=cells)
        self._promised.add(bids.group, promised)
        self._surely.add(bids.group, surely)
        self._maybe.add(bids.group, maybe)
        self._pinball.add(bids.group, error * (self._risk - (error < 0)))
        self._revenue.add(bids.group, bids.earnings(self._auction, floors, soft_floors))
        for tally, rows in ((self._all, np.ones_like(surely)), (self._sold, bids.sold)):
            tally.rows.add(bids.group, np.where(np.isnan(error) & rows, np.nan, rows))
            tally.covered.add(bids.group, rows & ~surely, cells)

    def result(self, wins_only: bool) -> RiskScores:
        """A log of wins alone says nothing of the impressions that it left out."""
        promised, surely, maybe = (
            each.result() for each in (self._promised, self._surely, self._maybe)
        )
        assert promised and surely and maybe
        median, sold = float(median_price(self._floors.by_cell())[0]), self._sold.result()
        if wins_only:
            return RiskScores(
                self._risk, median, promised.value, None, (0, 1), None, None, None, sold
            )
        return RiskScores(
            self._risk,
            median,
            promised.value,
            surely if surely.value == maybe.value else None,
            (surely.value, maybe.value),
            self._pinball.result(),
            self._revenue.result(),
            self._all.result(),
            sold,
        )


class CoverageTally:
    def __init__(self) -> None:
        self.rows, self.covered = Sums(), Sums(len(PRICES))

    def result(self) -> Coverage | None:
        picp = quotient(self.covered.total(), self.rows.total())
        morp, share = median_price(self.covered.by_cell()), estimate(picp)
        return Coverage(share, estimate(morp), estimate(picp * morp)) if share else None
