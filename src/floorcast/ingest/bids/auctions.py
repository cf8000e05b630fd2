"""Makes a row of the log from the rows of each auction's bidders."""

import polars as pl

from floorcast.auction import MOST_BIDDERS
from floorcast.errors import FloorcastError
from floorcast.ingest.bids.settling import KEY, settled
from floorcast.ingest.imported import ORDER
from floorcast.logs.schema import FEATURE_COLUMNS, SCHEMA, with_absent

# What the rows of one auction must agree on.
SHARED = (*FEATURE_COLUMNS, "header_bids", "soft_floor", "arm", "model_version", "demand", "count")
# These may differ by bidder, and the auction takes the lowest.
LOWEST = ("timestamp", "current_floor", "min_floor", "explore_centre")
IDS = ("request_id", "impression_id", "auction")
# The log's columns that a bid table may have. The outcome is always worked out from the bids.
COLUMNS = tuple(n for n in SCHEMA if n in (*SHARED, *LOWEST, *IDS, "floor_probability"))


def auctions_of(bids: pl.DataFrame, present: set[str]) -> pl.DataFrame:
    """A row for each KEY, in the log's columns. Those that are not `present` hold nothing."""
    # The chance of one bidder's draw says nothing of the lowest of several draws.
    one_draw = pl.col("floor").min() == pl.col("floor").max()
    auctions = bids.group_by(KEY, maintain_order=True).agg(
        pl.col(name for name in (*SHARED, *IDS) if name in present).first(),
        pl.col(*LOWEST, "floor", ORDER).min(),
        pl.when(one_draw).then(pl.col("floor_probability").first()),
    )
    auctions = settled(
        with_absent(auctions, *COLUMNS),
        bids.select(KEY, "bidder", "floor", "bid", centre="explore_centre"),
    )
    _check_size(auctions)
    is_second_price = pl.col("auction").eq_missing("second") & pl.col("sold")
    to_beat = pl.max_horizontal("runner_up", "winners_floor", "soft_floor")
    return auctions.select(
        KEY,
        ORDER,
        *COLUMNS,
        "floor",
        "sold",
        price=pl.when(is_second_price).then(pl.min_horizontal(to_beat, "price")).otherwise("price"),
        top_bid="top_bid",
        second_bid="runner_up",
        bids=pl.col("bids").fill_null([]),
    )


def with_top_bid(log: pl.DataFrame) -> pl.DataFrame:
    """A bid that missed its own floor, but not the row's, would contradict the row's outcome."""
    agrees = pl.col("sold") | (pl.col("top_bid") < pl.col("floor"))
    return log.with_columns(top_bid=pl.when(agrees).then("top_bid"))


def _check_size(auctions: pl.DataFrame) -> None:
    crowded = auctions.filter(pl.col("bids").list.len() > MOST_BIDDERS)
    if crowded.height:
        raise FloorcastError(
            f"request {crowded['request_id'][0]!r} has {len(crowded['bids'][0]):,} bidders in one "
            f"auction, and the limit is {MOST_BIDDERS}"
        )
