"""Simulated experiments: the simulator's traffic, with its users dealt to arms."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl

from floorcast.analysis.segment_values import SegmentColumns
from floorcast.analysis.uplift.experiment import Experiment, experiment_of
from floorcast.analysis.uplift.large_sales import LargeSales
from floorcast.analysis.uplift.unit_totals import NO_TOTALS, add_up, named_arms, unit_rows
from floorcast.auction import Auction
from floorcast.ingest.skipped import Skipped
from floorcast.logs.completeness import HourlyCounts
from floorcast.logs.spool import scratch_folder
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate

DEFAULTS = Settings()
KEPT = ("timestamp", "auction", "user_id", "header_bids", "floor", "sold", "price")


def traffic(
    seed: int, rows: int, days: float = 1, auction: Auction = Auction.FIRST
) -> pl.DataFrame:
    return simulate(Market(seed), auction, rows, days=days).select(KEPT)


def assign(log: pl.DataFrame, salt: int, control: float | pl.Expr = 0.05) -> pl.DataFrame:
    """Put each user in control or in the model arm. Both keep the floors that they had."""
    draw = (pl.col("user_id") + f"/{salt}").hash() / 2.0**64
    arm = pl.when(draw < control).then(pl.lit("control")).otherwise(pl.lit("model"))
    return log.with_columns(arm=arm)


def lose(log: pl.DataFrame, share: float, where: pl.Expr | bool = True) -> pl.DataFrame:
    """Make a share of the model arm's requests earn nothing, which costs it that share."""
    unlucky = pl.lit(pl.Series(np.random.default_rng(0).random(log.height) < share))
    kept = ~(unlucky & (pl.col("arm") == "model") & where)
    return log.with_columns(
        pl.when(kept).then(pl.col("price", "header_bids")), sold=pl.col("sold") & kept
    )


def totals_of(log: pl.DataFrame) -> pl.DataFrame:
    """Those that the brake tests."""
    return add_up(
        unit_rows([log], Skipped(), LargeSales(), named_arms(DEFAULTS), 20, {}), NO_TOTALS
    )


@contextmanager
def experiment_in(
    chunks: Iterable[pl.DataFrame],
    settings: Settings = DEFAULTS,
    by: Sequence[str] = (),
    skipped: Skipped | None = None,
) -> Iterator[Experiment]:
    """As `uplift` reads it from files."""
    skipped = skipped or Skipped()
    with scratch_folder(None) as scratch:
        segments, hours = SegmentColumns(by, [], settings), HourlyCounts([], skipped)
        yield experiment_of(chunks, settings, segments, hours, skipped, scratch)
