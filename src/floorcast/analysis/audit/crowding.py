"""Whether bids crowd just above the floor, which is the mark of a bidder that follows it.

Bids near the floor are counted against those a little higher. The share to expect comes from the
same prices under lower floors, so a habit of bidding 0.50 is not mistaken for following a floor
of 0.50.
"""

import math

import numpy as np
import polars as pl

from floorcast.analysis.uplift.unit_totals import add_up
from floorcast.auction import PRICE_TOLERANCE

# Prices are counted in steps of 1%, from this one up.
STEP, LOWEST, STEPS = 0.01, 0.001, 1800
# A bid is near the floor under this many steps above it, and nearby under that many.
NEAR, NEARBY = 10, 50
# Lower floors show what to expect once they have this many bids at the prices nearby.
FEWEST_BIDS = 30
ROUND_PRICE = 0.05
# Bids crowd at this multiple of the expected number, if that is this many standard errors more.
CROWDED, ERRORS = 1.5, 4
SUMS = ("asked", "near", "nearby", "free", "round")
NO_COUNTS = pl.DataFrame(schema={"bidder": pl.String} | dict.fromkeys(("step", *SUMS), pl.Int64))


def step_of(name: str) -> pl.Expr:
    price = pl.col(name).clip(LOWEST) + PRICE_TOLERANCE
    return ((price / LOWEST).log() / STEP).clip(0, STEPS - NEARBY - 1).cast(pl.Int64)


def is_within(steps: int) -> pl.Expr:
    above = step_of("price") - step_of("floor")
    return (above.is_between(0, steps - 1) & (pl.col("floor") > 0)).fill_null(False)


def crowds(near: float, expected: float) -> bool:
    return near > CROWDED * expected and near - expected > ERRORS * math.sqrt(near + expected)


class Crowding:
    def __init__(self) -> None:
        self._counts = NO_COUNTS

    def add(self, bids: pl.DataFrame) -> None:
        """With each one's `bidder`, `floor`, `price` if it bid, and `requests`."""
        count, units = pl.col("requests"), pl.col("price") / ROUND_PRICE
        by_floor = bids.select(
            "bidder",
            step=step_of("floor"),
            asked=count,
            near=is_within(NEAR) * count,
            nearby=is_within(NEARBY) * count,
        )
        by_price = bids.filter(step_of("price") >= step_of("floor") + NEAR).select(
            "bidder",
            step=step_of("price"),
            free=count,
            round=((units - units.round()).abs() < 1e-3) * count,
        )
        counts = pl.concat([NO_COUNTS, by_floor, by_price], how="diagonal").fill_null(0)
        self._counts = add_up([counts], self._counts, ["bidder", "step"])

    def by_floor(self) -> pl.DataFrame:
        """For each `bidder` and `step` of the floor: bids `near` and `nearby`, and the `share` of
        the second that should be the first. Floors at which that cannot be told are left out.
        """
        parts = [NO_COUNTS.with_columns(share=pl.lit(0.0))]
        for counts in self._counts.partition_by("bidder"):
            parts.append(counts.with_columns(share=_expected_shares(counts)[counts["step"]]))
        return pl.concat(parts).filter(pl.col("share").is_not_nan(), pl.col("nearby") > 0)


def _expected_shares(counts: pl.DataFrame) -> np.ndarray:
    asked, free = (np.bincount(counts["step"], counts[name], STEPS) for name in ("asked", "free"))
    # How often the bidder was asked with a floor well below each price, and then bid that price.
    chances = np.pad(asked.cumsum(), (NEAR, 0))[:STEPS]
    rate = free / np.maximum(chances, 1)

    def ahead(values: np.ndarray, steps: int) -> np.ndarray:
        return np.asarray(np.convolve(values, np.ones(steps))[steps - 1 :])

    shown = ahead(rate, NEARBY) * chances >= FEWEST_BIDS
    measured = ahead(rate, NEAR) / ahead(rate, NEARBY).clip(1e-12)
    # With no lower floor to go by, prices are taken to be spread evenly, unless most are round.
    is_round = float(counts["round"].sum()) > free.sum() / 2 >= FEWEST_BIDS / 2
    return np.where(shown, measured, np.nan if is_round else NEAR / NEARBY)
