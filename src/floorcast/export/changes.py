"""What an export's floors will change, by segment."""

from typing import NamedTuple

import numpy as np
import polars as pl

from floorcast.arrays import Floats
from floorcast.auction import Auction
from floorcast.logs.schema import best_header_bid
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import probe_table

# The table must fit on a screen, so any further segments share one line.
MOST_SEGMENTS = 20


class Expected(NamedTuple):
    lowest_floor: float
    highest_floor: float
    fill: float
    # What a thousand impressions earn.
    revenue: float


class SegmentChange(NamedTuple):
    name: str
    share: float
    now: Expected
    new: Expected


def outlook(
    rows: pl.DataFrame, floors: Floats, pricer: Pricer, auction: Auction
) -> tuple[Floats, Floats, str]:
    """The fill and the revenue of each row at each of its floors, and where they come from.

    A row that is not filled earns its header bid.
    """
    bids = rows.select(
        top=pl.coalesce("true_top_bid", pl.max_horizontal("top_bid", "price"), 0.0),
        paid=pl.coalesce("price", 0.0),
    )
    top, paid = (bids[name].to_numpy()[:, None] for name in ("top", "paid"))
    fill = ((top > 0) & (top >= floors)).astype(np.float64)
    revenue = fill * (top if auction is Auction.FIRST else np.maximum(paid, floors))
    revenue += (1 - fill) * best_header_bid(rows).to_numpy()[:, None]
    model = pricer.by_auction[auction].model
    if model is None:
        return fill, revenue, "From the log's own bids, as if no bidder responded to a floor."
    failure, earned = probe_table(pricer, rows, auction, floors)
    basis = "By the model's estimate."
    if np.isnan(earned).all():
        basis = "Fill is the model's estimate, and revenue is from the log's own bids."
    elif auction is Auction.FIRST and model.revenue_curve is None:
        basis = "By the model's estimate, which has not measured how bidders respond to a floor."
    return (
        np.where(np.isnan(failure), fill, 1 - failure),
        np.where(np.isnan(earned), revenue, earned),
        basis,
    )


def segments_of(rows: pl.DataFrame, fill: Floats, revenue: Floats) -> list[SegmentChange]:
    """The segments, with those where the most money moves first, and all the traffic last.

    `rows` have a `segment`, a `weight` that sums to 1, a `current_floor`, a `new` one and whether
    it `moved`. The first two columns of `fill` and `revenue` are for those two floors.
    """
    rows = rows.with_columns(
        current_floor_fill=fill[:, 0],
        new_fill=fill[:, 1],
        current_floor_revenue=revenue[:, 0],
        new_revenue=revenue[:, 1],
    )
    weight = pl.col("weight")
    stake = (weight * (pl.col("new_revenue") - pl.col("current_floor_revenue"))).sum().abs()
    totals = rows.group_by("segment").agg(pl.col("moved").any(), weight.sum(), stake=stake.round(9))
    order = totals.sort("moved", "stake", "weight", "segment", descending=[True, True, True, False])
    ranked = order["segment"]
    segments = [_segment(name, rows.filter(segment=name)) for name in ranked[:MOST_SEGMENTS]]
    if len(rest := ranked[MOST_SEGMENTS:]):
        others = rows.filter(pl.col("segment").is_in(rest.implode()))
        segments.append(_segment(f"{len(rest):,} more", others))
    return [*(segments if len(segments) > 1 else ()), _segment("All", rows)]


def _segment(name: str, rows: pl.DataFrame) -> SegmentChange:
    weights = rows["weight"].to_numpy()

    def under(floor: str) -> Expected:
        floors, fill, revenue = (
            rows[f"{floor}{end}"].to_numpy() for end in ("", "_fill", "_revenue")
        )
        means = (float(np.average(each, weights=weights)) for each in (fill, revenue))
        return Expected(float(floors.min()), float(floors.max()), *means)

    return SegmentChange(name, float(weights.sum()), under("current_floor"), under("new"))
