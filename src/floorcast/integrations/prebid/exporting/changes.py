"""What a file's floors will change, by segment."""

from dataclasses import dataclass

import polars as pl

from floorcast.auction import Auction
from floorcast.integrations.changes import Segment, outlook, segments_of
from floorcast.integrations.prebid.ad_unit_column import ANY
from floorcast.integrations.prebid.exporting.plan import Plan
from floorcast.integrations.prebid.exporting.rule_table import RuleTable
from floorcast.pricing.pricer import Pricer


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
    fill, revenue, basis = outlook(rows, floors, pricer, auction)
    weights = by_row["weight"].to_numpy()
    return Changes(
        segments_of(by_row, fill, revenue),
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
