"""Logs in which some cells are held out, and whose true settled gain is known."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

START = int(datetime(2026, 2, 2, tzinfo=UTC).timestamp() * 1e6)


def held_out_log(
    seed, gain, days=28, cells=12, baseline=7, a_day=4000, at_once=0.0, named=True, hourly=True
):
    """`gain` is one for all cells, or a list. It reaches control too, as what bidders learn does.

    The model arm also gains `at_once`. Every sixth cell is held out, and every third is one site.
    Unless it is `hourly`, each day's rows are in one hour, which a kept store ingests much sooner.
    """
    rng, rows = np.random.default_rng(seed), (baseline + days) * a_day
    day, cell = np.sort(rng.uniform(0, baseline + days, rows)), rng.integers(cells, size=rows)
    drift = rng.normal(0, 0.003, (baseline + days, cells)) + rng.normal(
        0, 0.02, (baseline + days, 1)
    )
    mean = rng.lognormal(0, 0.5, cells)[cell] * np.exp(drift.cumsum(axis=0))[day.astype(int), cell]
    started, held = day >= baseline, cell % 6 == 5
    model = started & ~held & (rng.random(rows) > 0.2)
    factor = 1.0 + (started & ~held) * np.broadcast_to(gain, cells)[cell]
    factor *= 1 + model * np.broadcast_to(at_once, cells)[cell]
    sold, static = rng.random(rows) < 0.85, mean * rng.gamma(6, 1 / 6, rows)
    other = np.where(held & started, "held-out" if named else "model", "control")
    day = day if hourly else day // 1
    return pl.DataFrame(
        {
            "timestamp": pl.Series(START + (day * 86_400e6).astype(int)).cast(
                pl.Datetime("us", "UTC")
            ),
            "request_id": np.arange(rows).astype(str),
            "domain": [f"site{each}.example" for each in cell % 3],
            "placement_id": [f"slot-{each}" for each in cell],
            "arm": np.where(model, "model", other),
            "floor": np.where(model, 0.001, 0.01),
            "sold": sold,
            "price": pl.Series(np.where(sold, static * factor, np.nan), nan_to_null=True),
            "static": static * sold,
        }
    ).with_columns(current_floor=0.01, auction=pl.lit("first"))


def true_uplift(log, days=28):
    last = log.filter(pl.col("timestamp") > pl.max("timestamp") - pl.duration(days=days))
    return last["price"].sum() / last["static"].sum() - 1
