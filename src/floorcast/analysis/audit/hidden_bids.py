"""Estimates the bids below the floor, where a log shows only those above it.

In each placement, an auction has bids with some chance, and its top bid is log-normal around the
floor. The prices above the floor show the shape, and the unsold share limits what can lie below.
"""

import numpy as np
import polars as pl
from scipy import special

from floorcast.analysis.uplift.unit_totals import add_up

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
MOST_PLACEMENTS, ROUNDS = 1000, 3
NO_COUNTS = pl.DataFrame(schema={"placement_id": pl.String, "band": pl.Int64, "requests": pl.Int64})
CAN_BE_ESTIMATED = ~pl.col("second_price") & ~pl.col("averaged")


class HiddenBids:
    def __init__(self) -> None:
        self._counts = NO_COUNTS

    def add(self, auctions: pl.DataFrame) -> None:
        multiple = pl.col("price").fill_null(0) / pl.col("floor")
        band = pl.sum_horizontal(multiple >= edge for edge in EDGES).cast(pl.Int64)
        # A floor that only repeats the header bid moves with each impression's value.
        rows = auctions.filter(CAN_BE_ESTIMATED, pl.col("floor") > 0, pl.col("own_floor"))
        counts = rows.select("placement_id", band.alias("band"), "requests")
        self._counts = add_up([counts], self._counts, ["placement_id", "band"])

    def lost(self) -> pl.Expr:
        """What an unsold auction would have earned more, on average, if its top bid had stood."""
        largest = self._counts.group_by("placement_id").agg(pl.sum("requests"))
        names = largest.top_k(MOST_PLACEMENTS, by=["requests", "placement_id"])["placement_id"]
        # The smaller placements are fitted as one, in the last row.
        row = pl.col("placement_id").replace_strict(names, range(len(names)), default=len(names))
        counts = np.zeros((len(names) + 1, len(EDGES) + 1))
        cells = self._counts.select(row, "band", "requests")
        np.add.at(counts, (cells["placement_id"], cells["band"]), cells["requests"].to_numpy())
        shares = _mean_share_of_floor(counts)
        share = pl.col("placement_id").replace_strict(names, shares[:-1], default=shares[-1])
        # A header bid to fall back on leaves less to lose, as it would for evenly spread bids.
        floor = pl.col("room") + pl.col("earned")
        unsold = ~pl.col("sold") & CAN_BE_ESTIMATED & (pl.col("room") > 0)
        return pl.when(unsold).then(share * pl.col("room") ** 2 / floor).otherwise(0.0)


def _mean_share_of_floor(counts: np.ndarray) -> np.ndarray:
    """For each row of counts by band: an unsold auction's mean top bid, over its floor."""
    median, spread, chance = (each.ravel() for each in np.meshgrid(MEDIANS, SPREADS, CHANCES))
    above = chance * special.ndtr((median - np.log(EDGES)[:, None]) / spread)
    bands = -np.diff(above, axis=0, prepend=1, append=0)
    unsold = 1 - chance * special.ndtr(median / spread)
    # The mean of a log-normal variable, over the part of it that is below 1.
    below = chance * np.exp(median + spread**2 / 2) * special.ndtr(-median / spread - spread)

    rows = counts.sum(axis=1, keepdims=True)
    fit = (counts * MOST_ROWS / np.maximum(rows, MOST_ROWS)) @ np.log(bands.clip(1e-12))
    likelihood, prior = np.exp(fit - fit.max(axis=1, keepdims=True)), np.ones(len(median))
    # A small placement leans on the shapes that the others have.
    for _ in range(ROUNDS):
        weights = likelihood * prior
        weights /= weights.sum(axis=1, keepdims=True)
        prior = weights.sum(axis=0) + 10 / len(median)
    return np.asarray(weights @ (below / unsold.clip(1e-12)))
