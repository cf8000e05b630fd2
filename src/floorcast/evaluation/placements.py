"""Failure rate and revenue against one floor, for the largest placements."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from floorcast.auction import Auction
from floorcast.evaluation.bids import bids_of
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import probe_table

PLACEMENTS, FLOORS = 4, 41
SAMPLE_ROWS, PLACEMENT_ROWS, LEAST_ROWS = 200_000, 5_000, 30


@dataclass
class PlacementCurves:
    """Each list has a mean for each of `floors`. NaN is what the model or the log cannot tell."""

    placement: str
    share: float
    floors: list[float]
    promised_failure_rate: list[float]
    least_failure_rate: list[float]
    most_failure_rate: list[float]
    promised_revenue: list[float]
    revenue: list[float]


def placement_curves(
    sample: pl.DataFrame, pricer: Pricer, auction: Auction
) -> list[PlacementCurves]:
    """`sample` is drawn evenly from the log, and is in random order."""
    if "true_top_bid" in sample and sample["true_top_bid"].count():
        sample = sample.drop_nulls("true_top_bid")
    unnamed = pl.lit("all impressions")
    name = pl.col("placement_id").fill_null("no id") if "placement_id" in sample else unnamed
    sample = sample.with_columns(placement=name)
    sizes = sample["placement"].value_counts().sort("count", "placement", descending=True)
    found = []
    for placement, count in sizes.head(PLACEMENTS).iter_rows():
        if count >= LEAST_ROWS:
            rows = sample.filter(placement=placement).head(PLACEMENT_ROWS)
            curves = _curves(pricer, auction, rows).tolist()
            found.append(PlacementCurves(placement, count / sample.height, *curves))
    return found


def _curves(pricer: Pricer, auction: Auction, rows: pl.DataFrame) -> np.ndarray:
    bids = bids_of(rows, auction, np.zeros(rows.height, np.int64))
    seen = np.fmax(np.fmax(bids.top, bids.price), bids.floor)
    floors = np.linspace(0, max(np.quantile(seen, 0.9), 0.01), FLOORS).round(4)
    failure, earned = probe_table(pricer, rows, auction, floors)
    least, most = np.mean([bids.fails(floor) for floor in floors], axis=2).T
    real = [bids.earnings(auction, floor).mean() for floor in floors]
    return np.array([floors, failure.mean(axis=0), least, most, earned.mean(axis=0), real])
