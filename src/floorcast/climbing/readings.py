"""What each part was worth to each cell, over some of a round's days.

The single floor is worth all that the cell earned. A bidder is worth what it paid above any header
bid, as a share of that. Its rivals win less when it bids more, but then raise their own bids, and
in simulated markets the two about cancel. Leaving the rivals out removes nearly all of their noise.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from floorcast.arrays import Floats, Indices
from floorcast.auction import PRICE_TOLERANCE
from floorcast.climbing.trials import offers_in, parts_of
from floorcast.model_store.climb import Climb

# Prices count up to this many times the cell's level. Floors move few bids above that.
CAP = 3.5
# With fewer wins, the log of their worth is far from normal.
FEWEST_WINS = 12


class Tally(NamedTuple):
    """Each is [cells, parts], and NaN where the rows cannot tell."""

    # The mean floor that the part was told, where no header bid had lifted it.
    floors: Floats
    worths: Floats
    variances: Floats
    # The log of the share of requests on which it met its floor, and the variance of that.
    bid_rates: Floats
    bid_variances: Floats
    # Its worth as a share of what all the rows earned, or 0.
    shares: Floats


def tally(rows: pl.DataFrame, cells: Indices, climb: Climb) -> Tally:
    cap = CAP * np.where(climb.cells.levels > 0, climb.cells.levels, np.inf)[cells]
    rows = rows.with_columns(cell=cells, earned=np.minimum(rows["earned"].to_numpy(), cap))
    offers = offers_in(rows)
    offers = offers.select("row", "floor", "price", part=parts_of(offers, climb)).hstack(
        rows.select("cell", "header_bid", "earned", paid="price", lowest="floor")[offers["row"]]
    )
    won = (pl.col("price") - pl.col("paid")).abs() <= PRICE_TOLERANCE
    above_header = (pl.col("earned") - pl.col("header_bid")).clip(0)
    bidders = offers.filter(pl.col("part") > 0).select(
        "cell",
        "part",
        "floor",
        "header_bid",
        met=pl.col("price").is_not_null(),
        worth=pl.when(won).then(above_header).otherwise(0.0),
    )
    # Only a row that had one floor for all is a trial of the single floor.
    mixed = offers.filter(pl.col("floor") > pl.col("lowest") + PRICE_TOLERANCE)["row"]
    singles = rows.filter(~pl.row_index().is_in(mixed.implode())).select(
        "cell", pl.lit(0, pl.Int64).alias("part"), "floor", "header_bid", met="sold", worth="earned"
    )
    worth, header_bid = pl.col("worth"), pl.col("header_bid")
    unlifted = (header_bid == 0) | ((pl.col("floor") - header_bid).abs() > PRICE_TOLERANCE)
    sums = (
        pl.concat([singles, bidders])
        .group_by("cell", "part")
        .agg(
            pl.col("floor").filter(unlifted).mean(),
            worth.sum(),
            pl.len(),
            squares=worth.pow(2).sum(),
            wins=(worth > 0).sum(),
            met=pl.sum("met"),
        )
    )
    earned = np.bincount(cells, rows["earned"], len(climb.cells.levels))
    cell, part = sums["cell"].to_numpy(), sums["part"].to_numpy()
    single, known = pl.col("part") == 0, pl.col("wins") >= FEWEST_WINS
    figures = sums.select(
        "floor",
        worths=pl.when(known)
        .then(worth / pl.when(single).then("len").otherwise(earned[cell]))
        .log(),
        variances=pl.when(known).then(pl.col("squares") / worth**2 - single / pl.col("len")),
        bid_rates=pl.when(known & (pl.col("met") > 0)).then(pl.col("met") / pl.col("len")).log(),
        bid_variances=1 / (pl.col("met") + 1) - 1 / (pl.col("len") + 2),
        shares=worth / max(earned.sum(), 1e-12),
    )
    found = np.full((len(Tally._fields), *climb.floors.homes.shape), np.nan)
    found[:, cell, part] = figures.to_numpy().T
    return Tally._make([*found[:-1], np.nan_to_num(found[-1])])
