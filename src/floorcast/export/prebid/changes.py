"""What a file's floors will change, by segment."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from floorcast.auction import Auction
from floorcast.export.changes import SegmentChange, outlook, segments_of
from floorcast.export.prebid.bidder_floors import BidderOutlook
from floorcast.export.prebid.plan import Plan
from floorcast.export.prebid.rule_table import BIDDER, RuleTable, column
from floorcast.ingest.prebid.ad_unit_column import ANY
from floorcast.pricing.pricer import Pricer


@dataclass(frozen=True)
class FileChanges:
    # Those where the most money moves come first, and the last is all the traffic.
    segments: list[SegmentChange]
    # The share of traffic with a format whose floor changes.
    moved: float
    # What the exploring groups earn for a thousand impressions.
    explored_revenue: float
    # The lowest and the highest floor that they try.
    explored_floors: tuple[float, float]
    # With floors by bidder: what the same estimate gives for one floor for all of them.
    single_floor_revenue: float | None
    # Where the fill and the revenue come from, as a sentence.
    basis: str
    # Each named bidder's lowest and highest floor: now, and then new.
    bidders: dict[str, tuple[float, float, float, float]]


def expected_changes(
    rows: pl.DataFrame,
    lookups: pl.DataFrame,
    current: RuleTable,
    plan: Plan,
    pricer: Pricer,
    auction: Auction,
    bidders: BidderOutlook | None,
) -> FileChanges:
    """Compare the plan with the `current` floors. `lookups` are real, and have their limits."""
    tables = {"new": plan.model} | {f"step_{n}": each for n, each in plan.exploring.items()}
    lookups = lookups.with_columns(
        segment=_segment_names(lookups, current, plan.model),
        **{name: table.floors_for(lookups) for name, table in tables.items()},
    )
    unnamed = pl.col(column(BIDDER)) == ANY
    by_row = (
        lookups.group_by("row")
        .agg(
            pl.col("current_floor", *tables).filter(unnamed).min(),
            segment=pl.col("segment").sort_by(~unnamed, "current_floor", "segment").first(),
            moved=(pl.col("new") != pl.col("current_floor")).any(),
        )
        .sort("row")
        .with_columns(rows["weight"] / rows["weight"].sum())
    )
    floors = by_row.select("current_floor", *tables).to_numpy()
    fill, revenue, basis = outlook(rows, floors, pricer, auction)
    if bidders:
        for at, table in enumerate([current, *tables.values()]):
            failure, earned = bidders.figures(table)
            fill[:, at] = np.where(np.isnan(failure), fill[:, at], 1 - failure)
            revenue[:, at] = np.where(np.isnan(earned), revenue[:, at], earned)
        basis = "By the model's estimate. Floors are those of a bidder with no rule of its own."
    ranges = (
        lookups.filter(~unnamed)
        .group_by(column(BIDDER), "row")
        .agg(pl.min("current_floor", "new"))
        .group_by(column(BIDDER))
        .agg(
            pl.min("current_floor"),
            pl.max("current_floor").alias("most"),
            pl.min("new"),
            pl.max("new").alias("new_most"),
        )
    )
    weights = by_row["weight"].to_numpy()
    explored, single = lookups.select(*tables).drop("new").to_numpy(), None
    if bidders:
        earned = bidders.single_floor_revenue()
        single = float(weights @ np.where(np.isnan(earned), revenue[:, 1], earned))
    return FileChanges(
        segments_of(by_row, fill, revenue),
        float(weights[by_row["moved"].to_numpy()].sum()),
        float(weights @ revenue[:, 2:].mean(axis=1)),
        (float(explored.min()), float(explored.max())),
        single,
        basis,
        {name: tuple(ends) for name, *ends in sorted(ranges.rows())},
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
