"""Simulated experiments: the simulator's traffic, with its users dealt to arms."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from floorcast.analysis.audit.results import Audit
from floorcast.analysis.audit.run import audit_store
from floorcast.analysis.brake.rule import clearest_loss
from floorcast.analysis.segment_values import SegmentColumns
from floorcast.analysis.uplift import experiment
from floorcast.analysis.uplift.ad_server import with_ad_server
from floorcast.analysis.uplift.result import Uplift, measure_experiment
from floorcast.analysis.uplift.totals import ArmRows, arms_to_compare, totals_query
from floorcast.auction import Auction
from floorcast.ingest.skipped import Skipped
from floorcast.settings import Settings
from floorcast.settings.uplift import UpliftSettings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from tests.stores import store_of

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


def totals_of(log: pl.DataFrame, pooled: bool = False) -> pl.DataFrame:
    """For each unit, arm and hour."""
    with store_of(log) as store:
        rows = ArmRows(store, arms_to_compare(store, DEFAULTS, 20, Skipped())).of(store.rows)
        return store.database.table(totals_query(rows, t"auction, period, arm", pooled))


def uplift_of(
    log: pl.DataFrame,
    settings: Settings = DEFAULTS,
    by: Sequence[str] = (),
    ad_server: Sequence[Path] = (),
    skipped: Skipped | None = None,
) -> Uplift:
    """As `uplift` measures it in a file."""
    skipped = skipped or Skipped()
    with store_of(log, settings) as store:
        found = experiment.experiment_in(store, settings, skipped)
        found = with_ad_server(found, list(ad_server), settings, skipped) if ad_server else found
        return measure_experiment(found, settings, SegmentColumns(by, [], settings))


def brake_trips(unit_totals: pl.DataFrame) -> bool:
    loss = clearest_loss(unit_totals, UpliftSettings().false_alarm_rate, ["model"])
    return loss is not None and loss.margin >= 0


def audit_of(log: pl.DataFrame, **options: object) -> Audit:
    """As if it had been read from a file, without the true bids."""
    with store_of(log.drop(TRUE_BIDS, strict=False)) as store:
        return audit_store(store, DEFAULTS, **options)
