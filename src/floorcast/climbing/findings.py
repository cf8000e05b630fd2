"""What one log shows of each part: a notch, a budget, and the multiples that were tried."""

import numpy as np
import polars as pl

from floorcast.arrays import Floats, Indices
from floorcast.auction import PRICE_TOLERANCE
from floorcast.climbing.trials import offers_in, top_offers_in
from floorcast.measurement.notch import notch_scores
from floorcast.measurement.pacing import pacing_scores
from floorcast.model_store.climb import SINGLE, Climb

DAY_SECONDS = 86_400
# A bidder has a part of its own once it has this many of the sampled bids.
FEWEST_BIDS, MOST_PARTS = 100, 200
# A multiple has been tried if this share of the random floors reached it, in a cell with enough.
TRIED_SHARE, FEWEST_DRAWS = 0.02, 30


def frequent_bidders(rows: pl.DataFrame) -> list[str]:
    counts = offers_in(rows).drop_nulls("price")["bidder"].value_counts(name="bids")
    counts = counts.filter(pl.col("bids") >= FEWEST_BIDS).sort("bids", "bidder", descending=True)
    return counts["bidder"].head(MOST_PARTS).to_list()


def all_offers(rows: pl.DataFrame) -> pl.DataFrame:
    """Those of the bidders and of SINGLE, each with its row's `current_floor` and `header_bid`."""
    offers = offers_in(rows)
    offers = pl.concat([top_offers_in(rows).select(offers.columns), offers])
    return offers.hstack(rows["current_floor", "header_bid", "explore_centre"][offers["row"]])


def notches_in(explored: pl.DataFrame) -> pl.DataFrame:
    """As `notch_scores`. Where bidders drew their own floors, SINGLE has all their bids."""
    offers = all_offers(explored).with_columns(
        usual=pl.coalesce("current_floor", "centre", "explore_centre")
    )
    if (bids := offers.filter(pl.col("bidder") != SINGLE)).height:
        offers = pl.concat([bids, bids.with_columns(bidder=pl.lit(SINGLE))])
    return notch_scores(offers)


def pacing_in(rows: pl.DataFrame) -> pl.DataFrame:
    # Days count back from the newest row, so that only the first can be cut short.
    day = (pl.col("time") - pl.max("time") - 1) // DAY_SECONDS
    rows = rows.drop_nulls("time").with_columns(day=day).with_columns(requests=pl.len().over("day"))
    offers = offers_in(rows).drop_nulls("price")
    offers = offers.hstack(rows.select("day", "requests", paid="price")[offers["row"]])
    wins = offers.filter((pl.col("price") - pl.col("paid")).abs() <= PRICE_TOLERANCE)
    spend = wins.group_by("day", "requests", "bidder").agg(spent=pl.sum("price"))
    return pacing_scores(spend)


def tried_multiples(explored: pl.DataFrame, cells: Indices, climb: Climb) -> tuple[Floats, Floats]:
    """The lowest and the highest, each [cells, parts]. Both are 1 where nothing was tried."""
    offers, names = all_offers(explored), climb.parts.names
    part = pl.col("bidder").replace_strict(names, range(len(names)), default=None)
    offers = offers.with_columns(cell=cells[offers["row"].to_numpy()], part=part).drop_nulls("part")
    if (bids := offers.filter(pl.col("part") > 0)).height:
        offers = pl.concat([bids, bids.with_columns(part=pl.lit(0, offers["part"].dtype))])
    usual = pl.coalesce("current_floor", "centre", "explore_centre")
    multiple = pl.col("floor") / usual
    ends = (
        offers.filter(usual > 0)
        .group_by("cell", "part")
        .agg(pl.len(), low=multiple.quantile(TRIED_SHARE), high=multiple.quantile(1 - TRIED_SHARE))
    )
    # A cell with few draws takes the multiples that are usual among those with enough.
    enough = ends.filter(pl.col("len") >= min(FEWEST_DRAWS, ends["len"].to_numpy().max(initial=0)))
    usual_ends = enough.group_by("part").agg(pl.median("low", "high"))
    found = np.ones((*climb.floors.homes.shape, 2))
    found[:, usual_ends["part"].to_numpy()] = usual_ends["low", "high"].to_numpy()
    found[enough["cell"].to_numpy(), enough["part"].to_numpy()] = enough["low", "high"].to_numpy()
    return np.minimum(found[..., 0], 1), np.maximum(found[..., 1], 1)
