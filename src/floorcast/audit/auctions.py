"""What the audit needs of each auction and of each bid."""

import polars as pl

from floorcast.auction import PRICE_TOLERANCE, Auction, revenue
from floorcast.experiments.expected_revenue import covariate_codes
from floorcast.experiments.segment_values import spelled
from floorcast.experiments.unit_totals import with_units
from floorcast.logs.columns import FILE, LINE
from floorcast.logs.schema import best_header_bid, counts_in, with_absent
from floorcast.settings import Settings

SEGMENT_COLUMNS = ("domain", "placement_id", "country", "device")
OPTIONAL = (
    *SEGMENT_COLUMNS, "timestamp", "auction", "arm", "demand", "top_bid", "averaged", "user_id",
    "request_id",
)  # fmt: skip


def auctions_of(
    chunk: pl.DataFrame, auction: Auction, settings: Settings, rows_before: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each auction, and each bidder that was asked. `auction` is for rows that name none.

    `earned` is for one impression, and `rejected` is how much more a bid below its floor offered.
    """
    log, header_bid = with_absent(chunk, *OPTIONAL), best_header_bid(chunk)
    log = with_units(log.with_columns(place=FILE, line=LINE), rows_before).with_row_index()
    log = log.with_columns(
        *(spelled(log[name]) for name in SEGMENT_COLUMNS),
        requests=counts_in(log),
        earned=revenue(log["sold"], log["price"], header_bid),
        second_price=pl.col("auction").fill_null(auction) == Auction.SECOND,
        averaged=pl.col("averaged").fill_null(False),
    )
    bids = _bids_of(with_absent(log, "bids"))
    best = bids.group_by("index").agg(best_rejected=pl.max("rejected"), highest=pl.max("floor"))
    log = log.join(best, "index", "left", maintain_order="left")
    unsold, earned = ~pl.col("sold"), pl.col("earned")
    top_bid = pl.when(unsold & (pl.col("top_bid") > 0)).then(pl.col("top_bid") - earned).clip(0)
    # A bid that was never made would have been below its own floor.
    room = (pl.max_horizontal("floor", "highest") - earned).clip(0)
    auctions = log.select(
        *SEGMENT_COLUMNS,
        *("timestamp", "auction", "arm", "place", "line", "user", "request", "demand"),
        *("requests", "floor", "sold", "price", "earned", "second_price", "averaged"),
        rejected=pl.max_horizontal("best_rejected", top_bid),
        room=room,
        own_floor=pl.col("floor") > pl.lit(header_bid) + PRICE_TOLERANCE,
    )
    return auctions.hstack(covariate_codes(chunk, settings.uplift.adjust_for)), bids


def _bids_of(log: pl.DataFrame) -> pl.DataFrame:
    rows = log.select("index", "requests", "sold", "earned", "bids", row_floor="floor")
    bids = rows.explode("bids", empty_as_null=False, keep_nulls=False).unnest("bids")
    price, floor = pl.col("price"), pl.col("floor")
    bids = bids.with_columns(
        floor=pl.coalesce("floor", "row_floor"), price=pl.when(price > 0).then(price)
    )
    below = price < floor - PRICE_TOLERANCE
    bids = bids.with_columns(
        offer=pl.when(~below & pl.col("sold")).then(price),
        rejected=pl.when(below).then(price - pl.col("earned")).clip(0),
    )

    for name, share in (("offer", "wins"), ("rejected", "is_best_rejected")):
        bids = bids.join(_best(bids, name, share), ["index", name], "left", maintain_order="left")
    return bids.select(
        *("index", "bidder", "requests", "floor", "price", "rejected"),
        won=(pl.col("wins") * pl.col("earned")).fill_null(0),
        turned_away=(pl.col("is_best_rejected") * pl.col("rejected")).fill_null(0),
    )


def _best(bids: pl.DataFrame, name: str, share: str) -> pl.DataFrame:
    """Each auction's highest `name`, and the `share` of each bid that equals it."""
    found = bids.select("index", name).drop_nulls()
    highest = found.join(found.group_by("index").max(), ["index", name])
    return highest.group_by("index", name).agg((1 / pl.len()).alias(share))
