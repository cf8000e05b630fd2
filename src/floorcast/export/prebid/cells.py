"""Gathers lookups into the cells that rules can tell apart, with what each allows."""

import copy
from typing import Self

import numpy as np
import polars as pl

from floorcast.arrays import Floats, Indices
from floorcast.export.prebid.floor_values import FloorValues
from floorcast.export.prebid.guardrails import LIMITS
from floorcast.export.prebid.lookups import FORMAT_FIELDS, LOG_COLUMNS
from floorcast.export.prebid.rule_table import BIDDER, DECIMALS, Key, column, number_keys
from floorcast.export.prebid.rules import SMALLEST_GAIN, sum_by
from floorcast.ingest.prebid.ad_unit_column import ANY

# What breaking a guardrail costs a cell. It is more than all the traffic could gain.
FORBIDDEN = 1e7
# What passing `max_risk` costs a cell. It is less, because a minimum comes before that limit.
TOO_RISKY = 1e4
# What a price beyond the policy's floors for a cell costs it, however little money is at stake.
# That is enough to earn the cell a rule of its own while there is room for one.
DISAGREES = 10 * SMALLEST_GAIN
# What a unit of price away from its fallback floor costs a cell that has no real traffic. It is
# only enough to keep that floor when nothing else decides.
UNSEEN = 1e-3
# Rarer values of a field could not earn one of the few rules, so they are left to its wildcard.
COMMONEST_VALUES = 500
# Rounding leaves a sum of failure rates this far above a limit that each of them meets.
RISK_TOLERANCE = 1e-9
# The lookups that share these columns are one row's formats, as one bidder is offered them.
OFFER = ("row", column(BIDDER))


def with_dearer_formats_held(lookups: pl.DataFrame) -> pl.DataFrame:
    """Let only a row's cheapest formats move, and give them all of its `share`.

    The model has seen a dearer format's bids only where they met that format's floor. So that floor
    stays, and the cheaper ones go no higher.
    """
    real, fallback = pl.col("real"), pl.col("fallback")
    cheapest = fallback.min().over(*OFFER, "format") == fallback.min().over(OFFER)
    lookups = lookups.with_columns(dearer=real & ~cheapest)
    dearer = pl.col("dearer")
    ceiling = pl.when(dearer).then(fallback).min().over(OFFER)
    moving = pl.col("share") * ~dearer
    return lookups.with_columns(
        lowest=pl.when(dearer).then(fallback).otherwise("lowest"),
        highest=pl.when(dearer)
        .then(fallback)
        .otherwise(pl.max_horizontal(fallback, pl.min_horizontal("highest", ceiling))),
        share=pl.when(real).then(moving / moving.sum().over(OFFER)).otherwise(0.0),
        # The model cannot tell a row's formats apart, so those that share a floor go on sharing it.
        tied=real & (pl.struct(LIMITS).n_unique().over(OFFER) == 1),
    )


class Cells:
    """The cells of one choice of fields. An array is [cells], or else [cells, prices]."""

    def __init__(
        self,
        lookups: pl.DataFrame,
        fields: tuple[str, ...],
        finest: Indices,
        values: FloorValues,
        prices: Floats,
        ladders: dict[int, tuple[float, ...]],
    ) -> None:
        """`values` are by the cells of all the fields, and `finest` has each lookup's cell."""
        self.fields, self.prices = fields, prices
        # The position of a field that every new rule must name.
        self.always_named: int | None = None
        columns = [column(field) for field in fields]
        self.keys, cell_of = number_keys(lookups.select(columns).rows())
        coarse = np.empty(len(values.worth), dtype=np.int64)
        coarse[finest] = cell_of
        self.values = FloorValues._make(sum_by(coarse, each, len(self.keys)) for each in values)
        ties = [
            (
                pl.col("tied")
                & (pl.col(column(field)).n_unique().over(OFFER) > 1)
                & (field in FORMAT_FIELDS)
            ).alias(f"tied_{field}")
            for field in fields
        ]
        weight = pl.col("weight") * pl.col("share")
        cells = (
            lookups.with_columns(*ties, cell=cell_of)
            .group_by("cell")
            .agg(
                pl.first("fallback", "ladder"),
                pl.max("lowest"),
                pl.min("highest"),
                pl.col("^tied_.*$").any(),
                weight=weight.sum(),
                level=((weight * pl.col("level")).sum() / weight.sum()).fill_nan(0),
                least_floor=pl.min("policy_floor").fill_null(np.inf),
                most_floor=pl.max("policy_floor").fill_null(-np.inf),
                needs_rule=pl.col("needs_rule").any(),
            )
            .sort("cell")
        )
        self.fallback, self.lowest, self.highest, self.weight = (
            cells[name].to_numpy() for name in ("fallback", "lowest", "highest", "weight")
        )
        self.level = cells["level"].to_numpy()
        # The range of the floors that the policy gives a cell. It is empty if it gives none.
        self.least_floor, self.most_floor = cells["least_floor", "most_floor"].to_numpy().T
        self.tied = cells.select(f"tied_{field}" for field in fields).to_numpy()
        self.required: list[Key] = [self.keys[cell] for cell in cells["needs_rule"].arg_true()]
        self.laddered = cells["ladder"].is_not_null().to_numpy()

        stepped = np.ones((len(self.keys), len(prices)), bool)
        for number, steps in ladders.items():
            on_this = cells["ladder"].eq_missing(number).to_numpy()
            stepped[on_this] = np.isin(prices, np.round(steps, DECIMALS))
        distance = np.abs(prices - self.fallback[:, None])
        within = (prices >= self.lowest[:, None]) & (prices <= self.highest[:, None])
        self.allowed = (within & stepped) | (distance == 0)
        self.risky = np.logical_or.accumulate(self.values.over_max_risk > RISK_TOLERANCE, axis=1)
        agrees = (prices >= self.least_floor[:, None]) & (prices <= self.most_floor[:, None])
        unseen = np.isinf(self.least_floor)[:, None]
        self.worth = self.values.worth - np.where(unseen, UNSEEN * distance, DISAGREES * ~agrees)
        # Rules are chosen by this, which also counts the limits.
        self.score = self.worth - FORBIDDEN * ~self.allowed - TOO_RISKY * self.risky

    def with_default_held(self) -> Self:
        """A copy in which ad units that the log lacks keep their floor.

        The rule that is all `*` stays as it is, and every new rule must name its ad unit.
        """
        held, default = copy.copy(self), self.keys.index((ANY,) * len(self.fields))
        cost = np.zeros_like(self.worth)
        if self.weight[default] == 0:
            cost[default] = FORBIDDEN * (self.prices != self.fallback[default])
        for at, field in enumerate(self.fields):
            unnamed = np.array([key[at] == ANY for key in self.keys])
            if LOG_COLUMNS.get(field) == "placement_id" and not self.weight[unnamed].any():
                held.always_named = at
        held.worth, held.score = self.worth - cost, self.score - cost
        return held


def without_rare_values(lookups: pl.DataFrame, fields: list[str]) -> pl.DataFrame:
    """Turn rare values into `*` to keep the cells few, unless that would mix different limits."""
    columns = [column(field) for field in fields]
    for name in columns:
        counts = lookups[name].value_counts(name="count").sort("count", name, descending=True)
        if counts.height > COMMONEST_VALUES:
            rare = pl.col(name).is_in(counts[name][COMMONEST_VALUES:].implode())
            rare &= pl.col("real").all().over(name)
            merged = lookups.with_columns(
                pl.when(rare).then(pl.lit(ANY)).otherwise(name).alias(name)
            )
            if merged.n_unique(columns) == merged.n_unique([*columns, "fallback", "ladder"]):
                lookups = merged
    return lookups
