"""A sample of the exchange's recent auctions, each with the floor that it has now."""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.logs.sample import EvenSample
from floorcast.logs.schema import FEATURE_COLUMNS, best_header_bid, counts_in, with_absent
from floorcast.pricing.batches import BATCH_ROWS
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import PredictedRows
from floorcast.settings import Settings

SAMPLE_ROWS = 50_000
KEPT = (
    "timestamp", *FEATURE_COLUMNS, "header_bids", "floor", "current_floor", "min_floor", "arm",
    "price", "top_bid", "true_top_bid", "count", "averaged",
)  # fmt: skip


class Traffic(NamedTuple):
    # Their `weight` sums to 1.
    rows: pl.DataFrame
    # How many the logs hold in all.
    impressions: int


def sample_traffic(log: Iterable[pl.DataFrame], settings: Settings) -> Traffic:
    sample, impressions = EvenSample(SAMPLE_ROWS), 0
    for chunk in log:
        if "demand" in chunk and (chunk["demand"] == "header").any():
            raise FloorcastError(
                "the log describes header bidders, and the ladder is for the exchange's bids; use "
                "a log from `floorcast import gam`"
            )
        impressions += int(counts_in(chunk).sum())
        sample.add(with_absent(chunk, *KEPT).select(KEPT))
    rows = sample.rows()
    rows = rows.with_columns(weight=counts_in(rows) / counts_in(rows).sum())
    return Traffic(_with_current_floors(rows, settings).drop("floor", "arm"), impressions)


def _with_current_floors(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """A row that does not show the publisher's floor takes its placement's usual one."""
    pricer = Pricer(settings, {})
    parts = (PredictedRows(pricer, part, Auction.FIRST) for part in rows.iter_slices(BATCH_ROWS))
    defaults = pl.concat(pl.Series(part.limits(None, None)["default_floor"]) for part in parts)
    is_own = pl.col("arm").ne_missing("explore") & (pl.col("floor") > best_header_bid(rows))
    is_own |= pl.col("floor") == 0
    known = pl.coalesce("current_floor", defaults.fill_nan(None), pl.when(is_own).then("floor"))
    usual = pl.col("current_floor").quantile(0.5, "lower")
    rows = rows.with_columns(current_floor=known)
    return rows.with_columns(pl.coalesce("current_floor", usual.over("placement_id"), usual, 0.0))
