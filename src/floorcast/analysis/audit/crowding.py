"""Whether bids crowd just above the floor, which is the mark of a bidder that follows it.

Bids near the floor are counted against those a little higher. The share to expect comes from the
same prices under lower floors, so a habit of bidding 0.50 is not mistaken for following a floor
of 0.50.
"""

import math

import numpy as np
import polars as pl

from floorcast.auction import PRICE_TOLERANCE
from floorcast.store.database import Database
from floorcast.store.sql import Sql

# Prices are counted in steps of 1%, from this one up.
STEP, LOWEST, STEPS = 0.01, 0.001, 1800
# A bid is near the floor under this many steps above it, and nearby under that many.
NEAR, NEARBY = 10, 50
# Lower floors show what to expect once they have this many bids at the prices nearby.
FEWEST_BIDS = 30
# Bidders that round their bids mostly do so to a multiple of this.
ROUND_PRICE = 0.05
# Bids crowd at this multiple of the expected number, if that is this many standard errors more.
CROWDED, ERRORS = 1.5, 4


def step_of(name: str) -> Sql:
    step = t"ln((greatest({name:name}, {LOWEST}) + {PRICE_TOLERANCE}) / {LOWEST}) / {STEP}"
    return t"if({name:name} IS NULL, NULL, floor(least({step}, {STEPS - NEARBY - 1}))::INTEGER)"


def crowds(near: float, expected: float) -> bool:
    return near > CROWDED * expected and near - expected > ERRORS * math.sqrt(near + expected)


def crowding_by_floor(database: Database, bids: Sql) -> pl.DataFrame:
    """For each `bidder` and `step` of the floor: bids `near` and `nearby`, and the `share` of the
    second that should be the first. Floors at which that cannot be told are left out.

    `bids` have a `bidder`, a `floor`, a `price` if it bid, and `requests`.
    """
    rounded = t"abs(price / {ROUND_PRICE} - round(price / {ROUND_PRICE})) < 0.001"
    # A bid is free if it lies well above its floor, which then cannot have set it.
    counts = database.table(t"""
        WITH pairs AS (
            SELECT bidder, {step_of("floor")} AS floor_step, {step_of("price")} AS price_step,
                price_step - floor_step AS above, floor > 0 AS floored, {rounded} AS is_round,
                sum(requests) AS bids
            FROM {bids} GROUP BY ALL
        )
        SELECT bidder, step, coalesce(sum(COLUMNS(* EXCLUDE (bidder, step))), 0) FROM (
            SELECT bidder, floor_step AS step, bids AS asked,
                if(floored AND above BETWEEN 0 AND {NEAR - 1}, bids, 0) AS near,
                if(floored AND above BETWEEN 0 AND {NEARBY - 1}, bids, 0) AS nearby
            FROM pairs
            UNION ALL BY NAME
            SELECT bidder, price_step AS step, bids AS free, if(is_round, bids, 0) AS round
            FROM pairs WHERE above >= {NEAR}
        ) GROUP BY ALL
    """)
    parts = [counts.clear().with_columns(share=pl.lit(0.0))]
    for own in counts.partition_by("bidder"):
        parts.append(own.with_columns(share=_expected_shares(own)[own["step"]]))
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
