"""Settles each auction from the rows of its bidders."""

import polars as pl

from floorcast.auction import MOST_BIDDERS, PRICE_TOLERANCE
from floorcast.errors import FloorcastError
from floorcast.ingest.imported import ORDER
from floorcast.logs.schema import FEATURE_COLUMNS, SCHEMA

KEY = "_auction"
# What the rows of one auction must agree on.
SHARED = (*FEATURE_COLUMNS, "header_bids", "soft_floor", "arm", "model_version", "demand", "count")
# These may differ by bidder, and the auction takes the lowest.
LOWEST = ("timestamp", "current_floor", "min_floor", "explore_centre")
IDS = ("request_id", "impression_id", "auction")
# The log's columns that a bid table may have. The outcome is always worked out from the bids.
COLUMNS = tuple(n for n in SCHEMA if n in (*SHARED, *LOWEST, *IDS, "floor_probability"))


def auctions_of(bids: pl.DataFrame, present: set[str]) -> pl.DataFrame:
    """A row for each KEY, in the log's columns. Those that are not `present` hold nothing."""
    meets = (pl.col("bid") >= pl.col("floor") - PRICE_TOLERANCE).fill_null(False)
    bids = bids.with_columns(offer=pl.when(meets).then("bid"))
    bids = bids.sort(KEY, "offer", "bid", "floor", descending=True, nulls_last=True)
    # The chance of one bidder's draw says nothing of the lowest of several draws.
    one_draw = pl.col("floor").min() == pl.col("floor").max()
    auctions = bids.group_by(KEY, maintain_order=True).agg(
        pl.col(name for name in (*SHARED, *IDS) if name in present).first(),
        pl.col(*LOWEST, "floor", ORDER).min(),
        pl.when(one_draw).then(pl.col("floor_probability").first()),
    )
    absent = {name: pl.lit(None, SCHEMA[name]) for name in COLUMNS if name not in auctions}
    auctions = auctions.with_columns(**absent).join(_results(bids), on=KEY, how="left")
    _check_size(auctions)
    second_price = pl.col("auction").eq_missing("second") & pl.col("best").is_not_null()
    paid = pl.max_horizontal("second_bid", "winners_floor", pl.col("soft_floor").clip(0, "best"))
    return auctions.select(
        KEY,
        ORDER,
        *COLUMNS,
        "floor",
        sold=pl.col("best").is_not_null(),
        price=pl.when(second_price).then(pl.min_horizontal(paid, "best")).otherwise("best"),
        top_bid=pl.coalesce("best", "highest"),
        second_bid="second_bid",
        bids=pl.col("bids").fill_null([]),
    )


def with_top_bid(log: pl.DataFrame) -> pl.DataFrame:
    """A bid that missed its own floor, but not the row's, would contradict the row's outcome."""
    agrees = pl.col("sold") | (pl.col("top_bid") < pl.col("floor"))
    return log.with_columns(top_bid=pl.when(agrees).then("top_bid"))


def _results(best_first: pl.DataFrame) -> pl.DataFrame:
    entries = best_first.drop_nulls("bidder").filter(pl.struct(KEY, "bidder").is_first_distinct())
    entry = pl.struct("bidder", "floor", price="bid", centre="explore_centre")
    return (
        entries.with_columns(entry=entry)
        .group_by(KEY)
        .agg(
            best=pl.col("offer").first(),
            second_bid=pl.col("offer").slice(1, 1).first(),
            winners_floor=pl.col("floor").first(),
            highest=pl.col("bid").max(),
            # By name, since even their order must not show the outcome.
            bids=pl.col("entry").sort_by("bidder"),
        )
    )


def _check_size(auctions: pl.DataFrame) -> None:
    crowded = auctions.filter(pl.col("bids").list.len() > MOST_BIDDERS)
    if crowded.height:
        raise FloorcastError(
            f"request {crowded['request_id'][0]!r} has {len(crowded['bids'][0]):,} bidders in one "
            f"auction, and the limit is {MOST_BIDDERS}"
        )
