"""A sample of the exchange's recent auctions, each with the floor that it has now."""

from collections.abc import Iterable

import polars as pl

from floorcast.auction import Auction
from floorcast.export.inputs import Traffic, sample_of
from floorcast.logs.schema import FEATURE_COLUMNS, best_header_bid, counts_in
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.shared_floors import limits_table
from floorcast.settings import Settings

# The columns that pricing and the table of changes read. The sample holds no others, to stay small.
KEPT = (
    "timestamp", *FEATURE_COLUMNS, "header_bids", "floor", "current_floor", "min_floor", "arm",
    "price", "top_bid", "true_top_bid", "count", "averaged",
)  # fmt: skip


def sample_auctions(log: Iterable[pl.DataFrame], settings: Settings) -> Traffic:
    """Each row gets a `current_floor`, and a `weight`. The weights add up to 1."""
    rows, impressions = sample_of("exchange", log, KEPT)
    rows = rows.with_columns(weight=counts_in(rows) / counts_in(rows).sum())
    return Traffic(_with_current_floors(rows, settings).drop("floor", "arm"), impressions)


def _with_current_floors(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """A row that does not show the publisher's floor takes its placement's usual one."""
    defaults = limits_table(Pricer(settings, {}), rows, Auction.FIRST)["default_floor"]
    # A floor that was drawn at random, or lifted to a header bid, is not the publisher's own.
    is_own = pl.col("arm").ne_missing("explore") & (pl.col("floor") > best_header_bid(rows))
    is_own |= pl.col("floor") == 0
    known = pl.coalesce("current_floor", defaults, pl.when(is_own).then("floor"))
    usual = pl.col("current_floor").quantile(0.5, "lower")
    rows = rows.with_columns(current_floor=known)
    return rows.with_columns(pl.coalesce("current_floor", usual.over("placement_id"), usual, 0.0))
