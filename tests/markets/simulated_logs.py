"""Variations on the simulator's logs, and the true figures to hold estimates against."""

import numpy as np
import polars as pl

from floorcast.auction import revenue
from floorcast.logs.schema import best_header_bid
from floorcast.simulation.simulator import LoggingPolicy

STATIC = LoggingPolicy(random_share=0, header_share=0)


def with_uneven_prices(log: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Placement, country and device then explain about half of the variance, and not a tenth."""
    rng, factor = np.random.default_rng(seed), pl.lit(1.0)
    for name in ("placement_id", "country", "device"):
        values = log[name].unique().sort()
        factor *= pl.col(name).replace_strict(values, rng.lognormal(0, 0.6, len(values)))
    return log.with_columns(
        pl.col("floor", "current_floor", "price").sqrt() * factor,
        pl.col("header_bids").list.eval(pl.element().sqrt()) * factor,
    )


def earned(log: pl.DataFrame) -> float:
    return float(revenue(log["sold"], log["price"], best_header_bid(log)).sum())


def truly_turned_away(log: pl.DataFrame) -> pl.DataFrame:
    """For each placement, the `truth` in money."""
    beyond = pl.col("true_top_bid") - pl.col("header_bids").list.max().fill_null(0)
    return log.group_by("placement_id").agg(
        truth=beyond.clip(0).filter(~pl.col("sold")).sum() / 1000
    )
