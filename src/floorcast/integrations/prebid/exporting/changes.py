"""What a file's floors will change, by segment."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from floorcast.arrays import Floats
from floorcast.auction import Auction
from floorcast.integrations.prebid.ad_unit_column import ANY
from floorcast.integrations.prebid.exporting.plan import Plan
from floorcast.integrations.prebid.exporting.rule_table import RuleTable
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import probe_table

MOST_SEGMENTS = 20


class Expected(NamedTuple):
    lowest_floor: float
    highest_floor: float
    fill: float
    # For a thousand impressions.
    revenue: float


class Segment(NamedTuple):
    name: str
    share: float
    now: Expected
    new: Expected


@dataclass(frozen=True)
class Changes:
    # Those where the most money moves come first, and the last is all the traffic.
    segments: list[Segment]
    # The share of traffic with a format whose floor changes.
    moved: float
    # What the exploring groups earn for a thousand impressions.
    explored_revenue: float
    # Where the fill and the revenue come from, as a sentence.
    basis: str


def expected_changes(
    rows: pl.DataFrame,
    lookups: pl.DataFrame,
    current: RuleTable,
    plan: Plan,
    pricer: Pricer,
    auction: Auction,
) -> Changes:
    """`lookups` are the real ones, and each has its `current_floor`."""
    tables = {"new": plan.model} | {f"step_{n}": each for n, each in plan.exploring.items()}
    lookups = lookups.with_columns(
        segment=_segment_names(lookups, current, plan.model),
        **{name: table.floors_for(lookups) for name, table in tables.items()},
    )
    by_row = (
        lookups.group_by("row")
        .agg(
            pl.col("current_floor", *tables).min(),
            segment=pl.col("segment").sort_by("current_floor", "segment").first(),
            moved=(pl.col("new") != pl.col("current_floor")).any(),
        )
        .sort("row")
        .with_columns(rows["weight"] / rows["weight"].sum())
    )
    floors = by_row.select("current_floor", *tables).to_numpy()
    fill, revenue, basis = _outlook(rows, floors, pricer, auction)
    by_row = by_row.with_columns(
        current_floor_fill=fill[:, 0],
        new_fill=fill[:, 1],
        current_floor_revenue=revenue[:, 0],
        new_revenue=revenue[:, 1],
    )
    weight = pl.col("weight")
    stake = (weight * (pl.col("new_revenue") - pl.col("current_floor_revenue"))).sum().abs()
    ranked = (
        by_row.group_by("segment")
        .agg(pl.col("moved").any(), weight.sum(), stake=stake.round(9))
        .sort("moved", "stake", "weight", "segment", descending=[True, True, True, False])[
            "segment"
        ]
    )
    segments = [_segment(name, by_row.filter(segment=name)) for name in ranked[:MOST_SEGMENTS]]
    if len(rest := ranked[MOST_SEGMENTS:]):
        others = by_row.filter(pl.col("segment").is_in(rest.implode()))
        segments.append(_segment(f"{len(rest):,} more", others))
    weights = by_row["weight"].to_numpy()
    return Changes(
        [*(segments if len(segments) > 1 else ()), _segment("All", by_row)],
        float(weights[by_row["moved"].to_numpy()].sum()),
        float(weights @ revenue[:, 2:].mean(axis=1)),
        basis,
    )


def _segment_names(lookups: pl.DataFrame, *tables: RuleTable) -> pl.Series:
    """The values that a lookup's old rule and its new one name."""
    parts = []
    for table in tables:
        rules, rule_of = table.rules_for(lookups)
        named = [[value for value in key if value != ANY] for key in rules]
        parts.append(pl.Series(named, dtype=pl.List(pl.String)).gather(rule_of))
    names = pl.select(pl.concat_list(parts).list.unique(maintain_order=True).list.join(", "))
    return names.to_series().replace("", "Any other")


def _segment(name: str, rows: pl.DataFrame) -> Segment:
    weights = rows["weight"].to_numpy()

    def under(floor: str) -> Expected:
        floors, fill, revenue = (
            rows[f"{floor}{end}"].to_numpy() for end in ("", "_fill", "_revenue")
        )
        means = (float(np.average(each, weights=weights)) for each in (fill, revenue))
        return Expected(float(floors.min()), float(floors.max()), *means)

    return Segment(name, float(weights.sum()), under("current_floor"), under("new"))


def _outlook(
    rows: pl.DataFrame, floors: Floats, pricer: Pricer, auction: Auction
) -> tuple[Floats, Floats, str]:
    """The fill and the revenue of each row at each of its floors, and where they come from."""
    bids = rows.select(
        top=pl.coalesce("true_top_bid", pl.max_horizontal("top_bid", "price"), 0.0),
        paid=pl.coalesce("price", 0.0),
    )
    top, paid = (bids[name].to_numpy()[:, None] for name in ("top", "paid"))
    fill = ((top > 0) & (top >= floors)).astype(np.float64)
    revenue = fill * (top if auction is Auction.FIRST else np.maximum(paid, floors))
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
