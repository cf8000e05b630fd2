"""Refuses tables that have a log's columns, but whose rows are not one impression each."""

from pathlib import Path

import polars as pl

from floorcast.errors import FloorcastError
from floorcast.ingest.spellings.cells import is_filled
from floorcast.ingest.spellings.prices import read_counts

# The columns that give such a table away. They are read for nothing else.
LIKE_COUNTS = (
    "total_impressions", "impressions", "imps", "impression_count", "num_impressions",
    "n_impressions", "total_requests", "ad_requests", "requests", "request_count", "auctions",
    "auction_count", "row_count", "cnt",
)  # fmt: skip
LIKE_BIDDERS = ("bidder", "bidder_code", "bidder_name", "bidder_id")
LIKE_BUYERS = ("ssp", "dsp", "partner", "demand_partner", "buyer", "seat")
TELLTALES = (*LIKE_COUNTS, *LIKE_BIDDERS, *LIKE_BUYERS, "auction_id", "bid")


def check_row_meaning(path: Path, table: pl.DataFrame, renamed: dict[str, str]) -> pl.DataFrame:
    """The table without its TELLTALES. `renamed` is `[logs.columns]`."""
    flat = [name for name in TELLTALES if name in table and not table[name].dtype.is_nested()]
    # In JSON Lines, a key that is only nested, as in `bids`, makes an empty column.
    for name in filter(lambda name: table[name].count(), flat):
        if name in LIKE_COUNTS and "count" not in table and renamed.get("count") != "":
            _check_count(path, table[name])
        elif name in (*LIKE_BIDDERS, *LIKE_BUYERS) and _has_a_row_for_each_bid(table, name, flat):
            raise FloorcastError(
                f"{path}: this seems to have a row for each bid, by its column {name}, and losing "
                "bids are not unsold impressions. Turn it into a log with `floorcast import bids`. "
                'If each row is one impression, set bidder = "" under [logs.columns]'
            )
    return table.drop(TELLTALES, strict=False)


def _check_count(path: Path, cells: pl.Series) -> None:
    if (read_counts(cells, None) > 1).any():
        raise FloorcastError(
            f"{path}: column {cells.name} seems to say how many impressions each row stands for. "
            f'If it does, set count = "{cells.name}" under [logs.columns]; if not, set count = ""'
        )


def _has_a_row_for_each_bid(table: pl.DataFrame, bidder: str, telltales: list[str]) -> bool:
    """A log may name each impression's winner, so the column alone proves nothing."""
    if "sold" not in table or "price" not in table:
        return bidder in LIKE_BIDDERS and "true_top_bid" not in table
    named = table.filter(is_filled(table[bidder]))
    auction = "auction_id" if "auction_id" in telltales else "request_id"
    if auction not in table:
        unsold, unsold_named = ((~rows["sold"]).sum() for rows in (table, named))
        several = named[bidder].n_unique() > 1
        return bidder in LIKE_BIDDERS and several and unsold_named > unsold / 2
    slot = [name for name in ("impression_id", "placement_id") if name in table]
    auctions = named.drop_nulls(auction).group_by(auction, *slot)
    shared = auctions.agg(pl.len(), pl.col(bidder).n_unique(), pl.sum("sold"))
    shared = shared.filter(pl.col(bidder) > 1)
    # The slots of one request have several winners between them. One slot's bids never do, unless
    # each row repeats the auction's outcome beside its own bid.
    one_slot = "bid" in telltales or (shared["sold"] > 1).sum() <= len(shared) / 50
    return one_slot and shared["len"].sum() > table.height / 5
