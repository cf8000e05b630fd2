"""Chooses the model's rules and the exploring groups' floors, within the guardrails."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from floorcast.arrays import Floats
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.export.prebid.bidder_floors import BidderFloors
from floorcast.export.prebid.cells import Cells, with_roles, without_rare_values
from floorcast.export.prebid.floor_values import (
    FloorValues,
    price_grid,
    value_floors,
)
from floorcast.export.prebid.guardrails import Guardrails
from floorcast.export.prebid.limits import settings_for
from floorcast.export.prebid.rule_floors import EXPLORED_STEPS, rule_tables
from floorcast.export.prebid.rule_table import (
    BIDDER,
    RuleTable,
    column,
    number_keys,
)
from floorcast.export.prebid.rules import (
    SMALLEST_GAIN,
    choose_rules,
    exact_rules,
)
from floorcast.pricing.pricer import Pricer

# Holding unseen ad units must leave this share of the gain.
NEARLY_ALL = 0.98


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


class Planner:
    def __init__(
        self,
        rows: pl.DataFrame,
        lookups: pl.DataFrame,
        current: RuleTable,
        guardrails: Guardrails,
        pricer: Pricer,
        auction: Auction,
        bidders: BidderFloors | None,
    ) -> None:
        """`lookups` have their limits, and `rows` the lowest `current_floor` of their lookups."""
        self._rows, self._current, self._guardrails = rows, current, guardrails
        self._pricer, self._auction, self._settings = pricer, auction, pricer.settings
        self._choices = guardrails.field_choices(lookups, current.named_fields())
        self._fields = list(dict.fromkeys(field for each in self._choices for field in each))
        self._lookups = without_rare_values(with_roles(lookups), self._fields)
        self._bidders = bidders

    def plan(self, risk: float | None, most_rules: int) -> Plan:
        lookups, model = self._lookups, self._pricer.by_auction[self._auction].model
        rate = self._settings.all_rates()[model.manifest.currency] if model else 1.0
        prices = price_grid(lookups, self._guardrails.ladders, model, rate)
        keys, cell_of = number_keys(lookups.select(map(column, self._fields)).rows())
        values = self._values(lookups.with_columns(cell=cell_of), len(keys), prices, risk)
        found = []
        for fields in self._choices:
            cells = Cells(lookups, fields, cell_of, values, prices, self._guardrails.ladders)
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

    def _values(
        self, lookups: pl.DataFrame, cells: int, prices: Floats, risk: float | None
    ) -> FloorValues:
        """Each bidder's cells are valued on their own."""
        judged = self._bidders.judged if self._bidders else []
        groups = lookups.filter("real").partition_by(column(BIDDER), as_dict=True)
        parts, places = [], []
        for (bidder,), own in groups.items():
            used, cell_of = np.unique(own["cell"].to_numpy(), return_inverse=True)
            weights = (own["weight"] * own["share"]).to_numpy()
            members = csr_array(
                (weights, (cell_of, own["row"].to_numpy())), (len(used), self._rows.height)
            )
            places.append(used)
            if self._bidders and bidder in judged:
                parts.append(self._bidders.values(bidder, members, prices))
                continue
            current = own.group_by("row").agg(pl.min("current_floor")).sort("row")
            values = value_floors(
                self._rows.with_columns(current),
                members,
                prices,
                self._pricer_for(bidder),
                self._auction,
                risk,
            )
            # The single floor's worth is that of moving every bidder, and these are only some.
            parts.append(replace(values, worth=values.worth / len(groups)))
        return FloorValues.joined(parts).merged(np.concatenate(places), cells)

    def _pricer_for(self, bidder: str) -> Pricer:
        model = self._pricer.by_auction[self._auction].model
        paused = [self._auction] if self._guardrails.paused else []
        return Pricer(settings_for(self._settings, bidder), {self._auction: model}, paused)

    def _fit_with_care(self, cells: Cells, most_rules: int) -> _Fitted | None:
        """Unseen ad units keep their floor, unless the rules run out and that costs the rest."""
        held = self._fit(cells.with_default_held(), most_rules)
        if held and not held.full:
            return held
        free = self._fit(cells, most_rules)
        if held and free:
            start = cells.worth[cells.prices == cells.fallback[:, None]].sum()
            return held if held.worth - start >= NEARLY_ALL * (free.worth - start) else free
        return free or held

    def _fit(self, cells: Cells, most_rules: int) -> _Fitted | None:
        """The best plan with these fields. None if it cannot be short enough."""
        needed = exact_rules(cells.keys, cells.fallback, cells.weight, cells.required, most_rules)
        room = most_rules
        while needed is not None:
            choice = choose_rules(
                cells.keys, cells.score, list(needed), room, cells.tied, cells.always_named
            )
            tables = [
                self._guardrails.patched(each, self._current)
                for each in rule_tables(cells, choice, self._settings.experiment, self._bidders)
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
