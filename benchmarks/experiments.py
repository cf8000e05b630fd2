"""Simulated experiments: the simulator's traffic, with its users dealt to arms."""

import numpy as np
import polars as pl

from floorcast.auction import Auction
from floorcast.experiments.unit_totals import total_by_unit
from floorcast.logs.skipped import Skipped
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate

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
    return total_by_unit([log], Skipped())
