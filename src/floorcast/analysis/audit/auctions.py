"""What the audit needs of each auction and of each bid."""

import polars as pl

from floorcast.analysis.expected_revenue import covariate_codes
from floorcast.analysis.segment_values import spelled
from floorcast.analysis.uplift.header_bids import unblocked_header_bid
from floorcast.analysis.uplift.unit_totals import with_units
from floorcast.auction import PRICE_TOLERANCE, Auction, revenue
from floorcast.ingest.formats.columns import FILE, LINE
from floorcast.logs.bids import entries_of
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
    log = with_units(log.with_columns(place=FILE, line=LINE), rows_before).with_row_index("row")
    log = log.with_columns(
        *(spelled(log[name]) for name in SEGMENT_COLUMNS),
        requests=counts_in(log),
        earned=revenue(log["sold"], log["price"], unblocked_header_bid(log)),
        second_price=pl.col("auction").fill_null(auction) == Auction.SECOND,
        averaged=pl.col("averaged").fill_null(False),
    )
    bids = _bids_of(with_absent(log, "bids"))
    best = bids.group_by("row").agg(best_rejected=pl.max("rejected"), highest=pl.max("floor"))
    log = log.join(best, "row", "left", maintain_order="left")
    unsold, earned = ~pl.col("sold"), pl.col("earned")
    # A header bid is turned away too, if a pricing rule blocks it.
    offered = pl.max_horizontal("top_bid", pl.when(pl.lit(header_bid) > earned).then(header_bid))
    top_bid = pl.when(unsold & (offered > 0)).then(offered - earned).clip(0)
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
    bids = entries_of(log["bids"])
    bids = bids.hstack(log.select("requests", "sold", "earned", row_floor="floor")[bids["row"]])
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
        bids = bids.join(_best(bids, name, share), ["row", name], "left", maintain_order="left")
    return bids.select(
        *("row", "bidder", "requests", "floor", "price", "rejected"),
        won=(pl.col("wins") * pl.col("earned")).fill_null(0),
        turned_away=(pl.col("is_best_rejected") * pl.col("rejected")).fill_null(0),
    )


def _best(bids: pl.DataFrame, name: str, share: str) -> pl.DataFrame:
    """Each auction's highest `name`, and the `share` of each bid that equals it."""
    found = bids.select("row", name).drop_nulls()
    highest = found.join(found.group_by("row").max(), ["row", name])
    return highest.group_by("row", name).agg((1 / pl.len()).alias(share))
