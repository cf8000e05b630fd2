"""Simulated experiments: the simulator's traffic, with its users dealt to arms."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from floorcast.analysis.audit.results import Audit
from floorcast.analysis.audit.run import audit_log
from floorcast.analysis.brake.rule import clearest_loss
from floorcast.analysis.segment_values import SegmentColumns
from floorcast.analysis.uplift.ad_server import with_ad_server
from floorcast.analysis.uplift.experiment import Experiment, experiment_of
from floorcast.analysis.uplift.large_sales import LargeSales
from floorcast.analysis.uplift.result import Uplift, measure_experiment
from floorcast.analysis.uplift.unit_totals import NO_TOTALS, add_up, named_arms, unit_rows
from floorcast.auction import Auction
from floorcast.ingest.formats.columns import FILE, LINE
from floorcast.ingest.skipped import Skipped
from floorcast.logs.completeness import HourlyCounts
from floorcast.logs.spool import scratch_folder
from floorcast.settings import Settings
from floorcast.settings.uplift import UpliftSettings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate

DEFAULTS = Settings()
KEPT = ("timestamp", "auction", "user_id", "header_bids", "floor", "sold", "price")
TRUE_BIDS = ("true_top_bid", "true_second_bid")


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


def brake_trips(unit_totals: pl.DataFrame) -> bool:
    loss = clearest_loss(unit_totals, UpliftSettings().false_alarm_rate, ["model"])
    return loss is not None and loss.margin >= 0


def measure_total(header: pl.DataFrame, added: Path) -> Uplift:
    with experiment_in([header]) as experiment:
        return measure_experiment(
            with_ad_server(experiment, [added], DEFAULTS, Skipped()), DEFAULTS
        )


def audit_of(log: pl.DataFrame, **options: object) -> Audit:
    """As if it had been read from a file, without the true bids."""
    log = (
        log.drop(TRUE_BIDS, strict=False).with_row_index(LINE).with_columns(pl.lit("").alias(FILE))
    )
    with scratch_folder(None) as scratch:
        return audit_log(log.iter_slices(100_000), DEFAULTS, scratch, **options)
