"""Chooses the model's rules and the exploring groups' floors, within the guardrails."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from floorcast.errors import FloorcastError
from floorcast.export.prebid.bidder_floors import BidderOutlook
from floorcast.export.prebid.cells import Cells, with_dearer_formats_held, without_rare_values
from floorcast.export.prebid.floor_values import Question
from floorcast.export.prebid.guardrails import LookupLimits
from floorcast.export.prebid.rule_floors import EXPLORED_STEPS, rule_tables
from floorcast.export.prebid.rule_table import RuleTable, column, number_keys
from floorcast.export.prebid.rules import SMALLEST_GAIN, choose_rules, exact_rules

# Keeping the floors of unseen ad units takes more rules. It is a precaution, so it is given up if
# the rules then run out with less than this share of the gain.
NEARLY_ALL = 0.98


@dataclass(frozen=True)
class Plan:
    model: RuleTable
    # The table of each exploring group, by its step of the draw.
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
        question: Question,
        lookups: pl.DataFrame,
        current: RuleTable,
        limits: LookupLimits,
        bidders: BidderOutlook | None,
    ) -> None:
        """`lookups` must have been through `limits.with_limits`."""
        self._question, self._current = question, current
        self._limits, self._bidders = limits, bidders
        self._choices = limits.field_choices(lookups, current.named_fields())
        self._fields = list(dict.fromkeys(field for each in self._choices for field in each))
        lookups = without_rare_values(with_dearer_formats_held(lookups), self._fields)
        self._lookups = question.with_policy_floors(lookups)

    def plan(self, most_rules: int) -> Plan:
        """The plan that is worth most, among those of each choice of fields."""
        lookups, question = self._lookups, self._question
        prices = question.prices_to_try(lookups)
        _, cell_of = number_keys(lookups.select(map(column, self._fields)).rows())
        values = question.values(lookups, cell_of, prices)
        ladders = question.pricer.by_auction[question.auction].ladders
        found = [
            self._fit_holding_unseen(
                Cells(lookups, fields, cell_of, values, prices, ladders), most_rules
            )
            for fields in self._choices
        ]
        if not (plans := [each for each in found if each]):
            raise FloorcastError(
                f"the current floors and the guardrails need more than {most_rules} rules, by "
                f"{', '.join(self._choices[0])}. Raise prebid.max_rules, or use fewer guardrails"
            )
        # Among plans that are equal but for rounding, the shortest is the easiest to check.
        best = max(each.worth for each in plans)
        equal = (each.plan for each in plans if each.worth > best - SMALLEST_GAIN)
        return min(equal, key=lambda plan: len(plan.model.floors))

    def _fit_holding_unseen(self, cells: Cells, most_rules: int) -> _Fitted | None:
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
        # Rules that give every cell its fallback floor come first, so that no limit need break.
        needed = exact_rules(cells.keys, cells.fallback, cells.weight, cells.required, most_rules)
        room, real = most_rules, np.flatnonzero(cells.weight).tolist()
        while needed is not None:
            choice = choose_rules(
                cells.keys, cells.score, list(needed), room, cells.tied, cells.always_named, real
            )
            tables = [
                self._limits.patched(each, self._current)
                for each in rule_tables(
                    cells, choice, self._question.pricer.settings, self._bidders
                )
            ]
            longest = max(len(each.floors) for each in tables)
            if longest <= most_rules:
                model, *exploring = (each.without_idle_fields() for each in tables)
                steps = dict(zip(EXPLORED_STEPS, exploring, strict=True))
                plan = Plan(model, steps, bool(self._lookups["steered"].sum()))
                return _Fitted(plan, choice.worth, choice.full)
            # The rules added for unseen traffic made it too long, so try again with less room.
            if len(choice.keys) <= len(needed) or room <= len(needed):
                break
            room = max(min(room - 1, len(choice.keys) * most_rules // longest), len(needed))
        return None
