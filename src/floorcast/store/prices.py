"""How a store's prices are spread, and so which of them are absurd, or merely very large."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from floorcast.store.sql import Sql

# Prices are counted in steps of a quarter of a doubling, so that the counts of hours add up.
STEPS_PER_DOUBLING = 4
# A price of this many times the median sale is in the wrong unit, or is no price at all.
ABSURD_MEDIANS = 1000
# Where most sales are tiny, dear ones can be real. So it must also be this many times a high sale.
ABSURD_HIGHS, HIGH_QUANTILE = 100, 0.95
# Real prices have long tails, so it must also stand this far above all the lower sales.
ABSURD_GAP = 5
# The cap is this multiple of the revenue that all but a share of rows, or a handful, are below.
CAP_FACTOR, TOP_SHARE, HANDFUL = 2, 0.01, 20
# The cap is at most this many medians, so that a run of odd sales cannot lift it.
CAP_MEDIANS = 100


def price_steps(rows: Sql) -> Sql:
    """For each hour, how many rows have each `kind` of price in each `step`."""
    return t"""
        SELECT _hour, kind, ceil({STEPS_PER_DOUBLING} * log2(amount))::INTEGER AS step,
            count(*) AS rows
        FROM (
            SELECT _hour, _highest AS highest, floor,
                coalesce(price, list_max(header_bids), true_top_bid) AS earned
            FROM {rows}
        ) UNPIVOT (amount FOR kind IN (earned, highest, floor))
        WHERE amount > 0 GROUP BY ALL
    """


@dataclass(frozen=True)
class PriceSpread:
    # From `price_steps`.
    counts: pl.DataFrame

    def highest_plausible(self) -> float:
        """Infinite if nothing was earned."""
        prices, below = self._earned()
        if not len(prices):
            return math.inf
        limit = ABSURD_MEDIANS * prices[below.searchsorted(below[-1] / 2)]
        sound = prices <= limit
        high = prices[below.searchsorted(HIGH_QUANTILE * below[sound][-1])]
        limit = max(limit, ABSURD_HIGHS * high, ABSURD_GAP * prices[sound][-1])
        return 2 ** (math.ceil(STEPS_PER_DOUBLING * math.log2(limit)) / STEPS_PER_DOUBLING)

    def absurd_by_hour(self, kind: str) -> dict[int, int]:
        """How many rows of each hour have a price of this kind above the highest plausible one."""
        above = 2 ** (pl.col("step") / STEPS_PER_DOUBLING) > 1.01 * self.highest_plausible()
        hours = self.counts.filter(above, kind=kind).group_by("_hour").agg(pl.sum("rows"))
        return dict(hours.iter_rows())

    def cap(self) -> float:
        """What one row may count for, where a handful of large sales must not decide a test."""
        prices, below = self._earned()
        if not len(prices):
            return math.inf
        half = below[-1] / 2
        top = max(below[-1] - max(TOP_SHARE * below[-1], HANDFUL), half)
        median, high = prices[below.searchsorted([half, top])]
        return float(min(CAP_FACTOR * high, CAP_MEDIANS * median))

    def _earned(self) -> tuple[np.ndarray, np.ndarray]:
        """The top of each step, and how many rows earned up to that."""
        steps = self.counts.filter(kind="earned").group_by("step").agg(pl.sum("rows")).sort("step")
        return 2 ** (steps["step"].to_numpy() / STEPS_PER_DOUBLING), steps[
            "rows"
        ].to_numpy().cumsum()
