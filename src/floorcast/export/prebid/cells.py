"""Gathers lookups into the cells that rules can tell apart, with what each allows."""

import copy
from typing import Self

import numpy as np
import polars as pl

from floorcast.arrays import Floats, Indices
from floorcast.export.prebid.floor_values import (
    FloorValues,
)
from floorcast.export.prebid.limits import LIMITS
from floorcast.export.prebid.lookups import FORMAT_FIELDS, LOG_COLUMNS
from floorcast.export.prebid.rule_table import (
    BIDDER,
    Key,
    column,
    number_keys,
)
from floorcast.ingest.prebid.ad_unit_column import ANY

# What breaking a guardrail costs a cell: more than all the traffic could gain.
FORBIDDEN = 1e7
# What passing `max_risk` costs it. A minimum comes first.
TOO_RISKY = 1e4
# What moving traffic that the log lacks costs for each unit of price: only a reason to stay.
UNSEEN = 1e-3
# Rarer values of a field could not earn one of the few rules, and are left to its wildcard.
COMMONEST_VALUES = 500
# A row, as one bidder is offered it.
WHO = ("row", column(BIDDER))


def with_roles(lookups: pl.DataFrame) -> pl.DataFrame:
    """A row's floor is that of its cheapest formats, and only those move.

    The model has seen a dearer format's bids only where they met its own floor. So that floor
    stays, and the row's goes no higher.
    """
    real, fallback = pl.col("real"), pl.col("fallback")
    cheapest = fallback.min().over(*WHO, "format") == fallback.min().over(WHO)
    lookups = lookups.with_columns(dearer=real & ~cheapest)
    dearer = pl.col("dearer")
    ceiling = pl.when(dearer).then(fallback).min().over(WHO)
    moving = pl.col("share") * ~dearer
    return lookups.with_columns(
        lowest=pl.when(dearer).then(fallback).otherwise("lowest"),
        highest=pl.when(dearer)
        .then(fallback)
        .otherwise(pl.max_horizontal(fallback, pl.min_horizontal("highest", ceiling))),
        share=pl.when(real).then(moving / moving.sum().over(WHO)).otherwise(0.0),
        # Formats with one floor keep one floor.
        tied=real & (pl.struct(LIMITS).n_unique().over(WHO) == 1),
    )


class Cells:
    """The lookups that some fields cannot tell apart. Tables are [cells, prices]."""

    def __init__(
        self,
        lookups: pl.DataFrame,
        fields: tuple[str, ...],
        finest: Indices,
        values: FloorValues,
        prices: Floats,
        ladders: list[Floats],
    ) -> None:
        self.fields, self.prices = fields, prices
        self.always_named: int | None = None
        columns = [column(field) for field in fields]
        self.keys, cell_of = number_keys(lookups.select(columns).rows())
        coarse = np.empty(len(values.level), dtype=np.int64)
        coarse[finest] = cell_of
        self.values = values.merged(coarse, len(self.keys))
        ties = [
            (
                pl.col("tied")
                & (pl.col(column(field)).n_unique().over(WHO) > 1)
                & (field in FORMAT_FIELDS)
            ).alias(f"tied_{field}")
            for field in fields
        ]
        cells = (
            lookups.with_columns(*ties, cell=cell_of)
            .group_by("cell")
            .agg(
                pl.first("fallback", "ladder"),
                pl.max("lowest"),
                pl.min("highest"),
                pl.col("^tied_.*$").any(),
                weight=(pl.col("weight") * pl.col("share")).sum(),
                needs_rule=pl.col("needs_rule").any(),
            )
            .sort("cell")
        )
        self.fallback, self.lowest, self.highest, self.weight = (
            cells[name].to_numpy() for name in ("fallback", "lowest", "highest", "weight")
        )
        self.tied = cells.select(f"tied_{field}" for field in fields).to_numpy()
        self.required: list[Key] = [self.keys[cell] for cell in cells["needs_rule"].arg_true()]
        self.laddered = cells["ladder"].is_not_null().to_numpy()

        on_ladder = np.array([np.isin(prices, each) for each in ladders])
        stepped = on_ladder[cells["ladder"].fill_null(0).to_numpy()] | ~self.laddered[:, None]
        distance = np.abs(prices - self.fallback[:, None])
        within = (prices >= self.lowest[:, None]) & (prices <= self.highest[:, None])
        self.allowed = (within & stepped) | (distance == 0)
        self.risky = np.logical_or.accumulate(self.values.beyond_max_risk > 1e-9, axis=1)
        self.worth = self.values.worth - UNSEEN * distance * (self.weight == 0)[:, None]
        self.score = self.worth - FORBIDDEN * ~self.allowed - TOO_RISKY * self.risky

    def with_default_held(self) -> Self:
        """So that ad units which the log lacks keep their floor: new rules name their ad unit."""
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
    """A rare value becomes `*`, unless its limits depend on it."""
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
