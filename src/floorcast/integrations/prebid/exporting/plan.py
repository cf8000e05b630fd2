"""Chooses the model's rules and the exploring groups' floors, within the guardrails."""

import copy
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from floorcast.arrays import Floats, Indices
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.integrations.prebid.ad_unit_column import ANY
from floorcast.integrations.prebid.exporting.floor_values import (
    FloorValues,
    price_grid,
    value_floors,
)
from floorcast.integrations.prebid.exporting.guardrails import (
    LIMITS,
    Guardrails,
    nearest,
)
from floorcast.integrations.prebid.exporting.lookups import FORMAT_FIELDS, LOG_COLUMNS
from floorcast.integrations.prebid.exporting.rule_table import Key, RuleTable, column, number_keys
from floorcast.integrations.prebid.exporting.rules import (
    SMALLEST_GAIN,
    Choice,
    choose_rules,
    exact_rules,
)
from floorcast.pricing._arms import Arms
from floorcast.pricing.pricer import Pricer

# Of the gateway's nine steps of exploration, those that get a group: the ends, and half-way.
EXPLORED_STEPS, MIDDLE_STEP = (8, 0, 6, 2), 4
# As in the gateway, exploration reaches at least this share of the price level.
LEAST_MARGIN = 0.25
# What breaking a guardrail costs a cell: more than all the traffic could gain.
FORBIDDEN = 1e7
# What passing `max_risk` costs it. A minimum comes first.
TOO_RISKY = 1e4
# What moving traffic that the log lacks costs for each unit of price: only a reason to stay.
UNSEEN = 1e-3
NEARLY_ALL = 0.98
# Rarer values of a field could not earn one of the few rules, and are left to its wildcard.
COMMONEST_VALUES = 500


@dataclass(frozen=True)
class Plan:
    model: RuleTable
    # By step.
    exploring: dict[int, RuleTable]
    # Whether the model chose any floor.
    steered: bool


class _Fitted(NamedTuple):
    plan: Plan
    worth: float
    # Whether more rules would have been worth more.
    full: bool


def with_roles(lookups: pl.DataFrame) -> pl.DataFrame:
    """A row's floor is that of its cheapest formats, and only those move.

    The model has seen a dearer format's bids only where they met its own floor. So that floor
    stays, and the row's goes no higher.
    """
    real, fallback = pl.col("real"), pl.col("fallback")
    cheapest = fallback.min().over("row", "format") == fallback.min().over("row")
    lookups = lookups.with_columns(dearer=real & ~cheapest)
    dearer = pl.col("dearer")
    ceiling = pl.when(dearer).then(fallback).min().over("row")
    moving = pl.col("share") * ~dearer
    return lookups.with_columns(
        lowest=pl.when(dearer).then(fallback).otherwise("lowest"),
        highest=pl.when(dearer)
        .then(fallback)
        .otherwise(pl.max_horizontal(fallback, pl.min_horizontal("highest", ceiling))),
        share=pl.when(real).then(moving / moving.sum().over("row")).otherwise(0.0),
        # Formats with one floor keep one floor.
        tied=real & (pl.struct(LIMITS).n_unique().over("row") == 1),
    )


class Planner:
    def __init__(
        self,
        rows: pl.DataFrame,
        lookups: pl.DataFrame,
        current: RuleTable,
        guardrails: Guardrails,
        pricer: Pricer,
        auction: Auction,
    ) -> None:
        """`lookups` have their limits, and `rows` the lowest `current_floor` of their lookups."""
        self._rows, self._current, self._guardrails = rows, current, guardrails
        self._pricer, self._auction, self._settings = pricer, auction, pricer.settings
        self._choices = guardrails.field_choices(lookups, current.named_fields())
        self._fields = list(dict.fromkeys(field for each in self._choices for field in each))
        self._lookups = _without_rare_values(with_roles(lookups), self._fields)
        self._arms = Arms(self._settings.experiment)

    def plan(self, risk: float | None, most_rules: int) -> Plan:
        lookups, model = self._lookups, self._pricer.by_auction[self._auction].model
        rate = self._settings.all_rates()[model.manifest.currency] if model else 1.0
        prices = price_grid(lookups, self._guardrails.ladders, model, rate)
        keys, cell_of = number_keys(lookups.select(map(column, self._fields)).rows())
        real = lookups["real"].to_numpy()
        seen = lookups.filter("real").select("row", weight=pl.col("weight") * pl.col("share"))
        members = csr_array(
            (seen["weight"].to_numpy(), (cell_of[real], seen["row"].to_numpy())),
            (len(keys), self._rows.height),
        )
        values = value_floors(self._rows, members, prices, self._pricer, self._auction, risk)
        found = []
        for fields in self._choices:
            cells = _Cells(lookups, fields, cell_of, values, prices, self._guardrails.ladders)
            found.append(self._fit_with_care(cells, most_rules))
        if not (plans := [each for each in found if each]):
            raise FloorcastError(
                f"the current floors and the guardrails need more than {most_rules} rules, by "
                f"{', '.join(self._choices[0])}. Raise prebid.max_rules, or use fewer guardrails"
            )
        # Of plans that are equal but for rounding, the shortest.
        best = max(each.worth for each in plans)
        equal = (each.plan for each in plans if each.worth > best - SMALLEST_GAIN)
        return min(equal, key=lambda plan: len(plan.model.floors))

    def _fit_with_care(self, cells: "_Cells", most_rules: int) -> _Fitted | None:
        """Unseen ad units keep their floor, unless the rules run out and that costs the rest."""
        held = self._fit(cells.with_default_held(), most_rules)
        if held and not held.full:
            return held
        free = self._fit(cells, most_rules)
        if held and free:
            start = cells.worth[cells.prices == cells.fallback[:, None]].sum()
            return held if held.worth - start >= NEARLY_ALL * (free.worth - start) else free
        return free or held

    def _fit(self, cells: "_Cells", most_rules: int) -> _Fitted | None:
        """The best plan with these fields. None if it cannot be short enough."""
        needed = exact_rules(cells.keys, cells.fallback, cells.weight, cells.required, most_rules)
        room = most_rules
        while needed is not None:
            choice = choose_rules(
                cells.keys, cells.score, list(needed), room, cells.tied, cells.always_named
            )
            tables = [
                self._guardrails.patched(each, self._current)
                for each in self._tables(cells, choice)
            ]
            longest = max(len(each.floors) for each in tables)
            if longest <= most_rules:
                model, *exploring = (each.without_idle_fields() for each in tables)
                steps = dict(zip(EXPLORED_STEPS, exploring, strict=True))
                plan = Plan(model, steps, bool(cells.values.steered.any()))
                return _Fitted(plan, choice.worth, choice.full)
            if len(choice.keys) <= len(needed) or room <= len(needed):
                break
            room = max(min(room - 1, len(choice.keys) * most_rules // longest), len(needed))
        return None

    def _tables(self, cells: "_Cells", choice: Choice) -> list[RuleTable]:
        """The model's, and then that of each of EXPLORED_STEPS."""
        count = len(choice.keys)
        values = cells.values.merged(choice.rule_of, count)
        floors = [
            self._floors(cells, choice.rule_of == number, values, number) for number in range(count)
        ]
        return [
            RuleTable(cells.fields, dict(zip(choice.keys, each, strict=True)))
            for each in zip(*floors, strict=True)
        ]

    def _floors(
        self, cells: "_Cells", own: NDArray[np.bool_], values: FloorValues, rule: int
    ) -> list[float]:
        """One rule's best floor within the guardrails and the risk, and its explored floors."""
        prices, allowed = cells.prices, cells.allowed[own].all(axis=0)
        lowest, highest = cells.lowest[own].max(), cells.highest[own].min()
        if (risky := cells.risky[own].any(axis=0)).any():
            safe = allowed & ~risky
            highest = prices[safe].max() if safe.any() else prices[allowed].min()
            allowed &= prices <= highest
        least = max(values.least[rule] / max(values.steered[rule], 1e-9), prices[allowed].min())
        within_risk = allowed & ((values.excess[rule] <= 0) | (prices <= least + 1e-6))
        floor = float(prices[np.where(within_risk, cells.worth[own].sum(axis=0), -np.inf).argmax()])

        level = values.level[rule] / max(cells.weight[own].sum(), 1e-9)
        margin = max(self._settings.experiment.explore_from, LEAST_MARGIN * max(lowest, level))

        def drawn(step: int, around: float) -> float:
            price = round(self._arms.explored_floor(step, around, lowest, highest, margin), 4)
            return float(min(max(price, lowest), highest))

        if not cells.laddered[own].any():
            return [floor, *(drawn(step, floor) for step in EXPLORED_STEPS)]
        steps = prices[allowed]
        middle = nearest(steps[steps > lowest], drawn(MIDDLE_STEP, floor), floor)
        return [floor, *(nearest(steps, drawn(step, middle), floor) for step in EXPLORED_STEPS)]


class _Cells:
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
                & (pl.col(column(field)).n_unique().over("row") > 1)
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


def _without_rare_values(lookups: pl.DataFrame, fields: list[str]) -> pl.DataFrame:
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
