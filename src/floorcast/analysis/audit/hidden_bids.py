"""Estimates the bids below the floor, where a log shows only those above it.

In each placement, an auction has bids with some chance, and its top bid is log-normal around the
floor. The prices above the floor show the shape, and the unsold share limits what can lie below.
"""

import numpy as np
import polars as pl

from floorcast.analysis.audit.auctions import SHOWS_ITS_BID
from floorcast.auction import PRICE_TOLERANCE
from floorcast.chance import below
from floorcast.store.database import Database
from floorcast.store.sql import Sql, joined

# Prices are counted between these multiples of the floor. Those under the first may have been
# lifted from below it, so they are counted with the unsold.
EDGES = (1.1, 1.35, 1.7, 2.2, 3, 4.5, 7)
# The shapes that are weighed: the median and the spread of log(top bid / floor), and the chance.
MEDIANS, SPREADS, CHANCES = (
    np.arange(-2.5, 4, 0.15),
    np.geomspace(0.35, 2, 12),
    np.linspace(0.1, 1, 13),
)
# No real market is log-normal, so more rows than this do not settle its shape any further.
MOST_ROWS = 2000
# Smaller placements than the largest this many are fitted as one.
MOST_PLACEMENTS = 1000
# The shapes that placements share hardly change after this many rounds.
ROUNDS = 3


def hidden_shares(database: Database, auctions: Sql) -> tuple[pl.DataFrame, float]:
    """An unsold auction's mean top bid over its floor: the `hidden` share of each large
    `placement_id`, and that of all the others."""
    band = joined((t"(coalesce(price, 0) >= {edge} * floor)::INTEGER" for edge in EDGES), t" + ")
    # A floor that only repeats the header bid moves with each impression's value.
    cells = database.table(t"""
        SELECT placement_id, {band} AS band, sum(requests) AS requests FROM {auctions}
        WHERE {SHOWS_ITS_BID} AND floor > best_header_bid + {PRICE_TOLERANCE} GROUP BY ALL
    """)
    sizes = cells.group_by("placement_id").agg(pl.sum("requests"))
    largest = sizes.top_k(MOST_PLACEMENTS, by=["requests", "placement_id"]).select("placement_id")
    cells = cells.join(largest.with_row_index("row"), "placement_id", "left", nulls_equal=True)
    counts = np.zeros((largest.height + 1, len(EDGES) + 1))
    places = cells["row"].fill_null(largest.height), cells["band"]
    np.add.at(counts, places, cells["requests"].to_numpy())
    shares = _mean_share_of_floor(counts)
    return largest.with_columns(hidden=shares[:-1]), float(shares[-1])


def _mean_share_of_floor(counts: np.ndarray) -> np.ndarray:
    """For each row of counts by band: an unsold auction's mean top bid, over its floor."""
    median, spread, chance = (each.ravel() for each in np.meshgrid(MEDIANS, SPREADS, CHANCES))
    normal = np.vectorize(below, otypes=[float])
    above = chance * normal((median - np.log(EDGES)[:, None]) / spread)
    bands = -np.diff(above, axis=0, prepend=1, append=0)
    unsold = 1 - chance * normal(median / spread)
    # The mean of a log-normal variable, over the part of it that is below 1.
    hidden = chance * np.exp(median + spread**2 / 2) * normal(-median / spread - spread)

    rows = counts.sum(axis=1, keepdims=True)
    fit = (counts * MOST_ROWS / np.maximum(rows, MOST_ROWS)) @ np.log(bands.clip(1e-12))
    likelihood, prior = np.exp(fit - fit.max(axis=1, keepdims=True)), np.ones(len(median))
    # A small placement leans on the shapes that the others have.
    for _ in range(ROUNDS):
        weights = likelihood * prior
        weights /= weights.sum(axis=1, keepdims=True)
        prior = weights.sum(axis=0) + 10 / len(median)
    return np.asarray(weights @ (hidden / unsold.clip(1e-12)))
