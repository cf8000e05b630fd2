"""Sums of what outcomes say about drift, and whether they show both sides of the market.

Missing losses look like a rise in bids, but for one thing: the sales fetch no more than before. So
reports are one-sided when their unsold share is further from the expected one than prices explain.
"""

import numpy as np
from numpy.typing import NDArray

from floorcast.arrays import Flags, Floats
from floorcast.auction import WELL_BELOW_SHARE
from floorcast.pricing.drift.levels import MOST_LEVELS

Evidence = NDArray[np.void]

# The columns of a table of sums. It has a row for each key.
COLUMNS = 11
(
    KEY, PUBLISHER, OUTCOMES, WEIGHT, WEIGHTED_SHIFT, UNSOLD, EXPECTED_UNSOLD, FAILURE_SLOPE,
    SALES, PRICE_RATIO, PRICE_SLOPE,
) = range(COLUMNS)  # fmt: skip
# How far the log odds of failing may stray with no move in prices.
TOLERANCE = 0.15
# Prices explain up to this multiple of their own move.
PRICE_REACH = 2.5
# High floors hide most of a fall in prices, so its clear part explains this much more. That is what
# lies beyond a model's usual error, and beyond chance, which is this over the root of the sales.
FALL_REACH, PRICE_ERROR, PRICE_CHANCE = 3.5, 0.035, 1.0


def plausible(evidence: Evidence) -> Flags:
    """False for prices that no drift explains, and for the other outcomes that came with them.

    Leaving out only the odd sales of a placement would make the rest of it one-sided.
    """
    odd = evidence["implausible"] > 0
    if not odd.any():
        return ~odd
    group = np.unique(evidence["placement"], return_inverse=True)[1]
    spoilt = np.bincount(group, odd) > WELL_BELOW_SHARE * np.bincount(group, evidence["sold"])
    widespread = spoilt.sum() > max(2, len(spoilt) / 3)
    return np.asarray(~(odd | spoilt[group] | widespread))


def sums_of(evidence: Evidence) -> Floats:
    """A row for each outcome, with its placement as the key."""
    failure, ratio, unsold = evidence["failure_rate"], evidence["price_ratio"], 1 - evidence["sold"]
    return np.column_stack([
        evidence["placement"], evidence["publisher"], evidence["known"], evidence["weight"],
        evidence["weighted_shift"], unsold, failure,
        evidence["failure_slope"], ratio > 0, ratio, evidence["price_slope"],
    ])  # fmt: skip


def added(*tables: Floats, by: int = KEY) -> Floats:
    """One row for each value of a column, which becomes the key."""
    rows = np.concatenate(tables)
    if not len(rows):
        return rows
    rows = rows[np.argsort(rows[:, by])]
    starts = np.flatnonzero(np.diff(rows[:, by], prepend=-1))
    sums = np.add.reduceat(rows, starts)
    sums[:, KEY], sums[:, PUBLISHER] = rows[starts, by], rows[starts, PUBLISHER]
    if len(sums) > MOST_LEVELS:
        return np.asarray(sums[np.argsort(-sums[:, OUTCOMES])[:MOST_LEVELS]])
    return sums


def imbalance(sums: Floats, tolerance: float = TOLERANCE, errors: float = 0) -> Floats:
    """For each row, how far the log odds of failing have moved, over how far they may.

    It is negative where losses seem to be missing. `errors` widens the tolerance for chance.
    """
    count, sales = sums[..., OUTCOMES] + 1, np.maximum(sums[..., SALES], 1)
    unsold, expected = sums[..., UNSOLD] + 0.5, sums[..., EXPECTED_UNSOLD] + 0.5
    moved = np.log(unsold / (count - unsold) * (count - expected) / expected)
    variance = expected * (1 - expected / count)

    change = np.log((sums[..., PRICE_RATIO] + 1) / (sums[..., SALES] + 1))
    clear_fall = np.minimum(change + PRICE_ERROR + PRICE_CHANCE / np.sqrt(sales), 0)
    slope = np.maximum(sums[..., PRICE_SLOPE] / sales, 0.1)
    shift = (PRICE_REACH * change + FALL_REACH * clear_fall) / slope
    explained = np.sign(moved) * shift * sums[..., FAILURE_SLOPE] / variance
    return np.asarray(moved / (np.maximum(explained, tolerance) + errors / np.sqrt(variance)))
