"""What the policy allows of each lookup, also for traffic that the log does not have."""

import itertools
from collections.abc import Iterable

import numpy as np
import polars as pl

from floorcast.arrays import Floats
from floorcast.export.prebid.fields import Fields
from floorcast.export.prebid.limits import LIMITS, Limits, bidder_of, ladders_of
from floorcast.export.prebid.lookups import LOG_COLUMNS, spellings
from floorcast.export.prebid.publishers import Publishers
from floorcast.export.prebid.rule_table import BIDDER, Key, RuleTable, column
from floorcast.features.synonyms import canonical
from floorcast.ingest.prebid.ad_unit_column import ANY
from floorcast.settings import Settings
from floorcast.settings.policy import RULE_FIELDS


class Guardrails:
    def __init__(
        self, lookups: pl.DataFrame, fields: Fields, settings: Settings, paused: bool
    ) -> None:
        self._fields, self._policy = fields, settings.policy
        self.paused = paused
        self.ladders = [np.array(each).round(4) for each in ladders_of(settings.policy)]
        named = {ANY, *filter(None, map(bidder_of, settings.policy.rules))}
        self._limits = {bidder: Limits(settings, bidder, paused) for bidder in named}
        # How the log's values reach the host, and the way back.
        self._spelled: dict[tuple[str, str], set[str]] = {}
        self._logged: dict[tuple[str, str], str] = {}
        for field in set(fields.all()) & LOG_COLUMNS.keys():
            pairs = lookups.select(LOG_COLUMNS[field], column(field)).drop_nulls()
            for value, sent in sorted(pairs.unique().rows()):
                if sent != ANY:
                    known = (field, canonical(LOG_COLUMNS[field], value))
                    self._spelled.setdefault(known, set()).add(sent)
                    self._logged[field, sent] = value
        self._publishers = Publishers(lookups)
        self.guarded = self._publishers.filled_in(self._guarded_lookups())

    def _guarded_lookups(self) -> pl.DataFrame:
        """One with no values, and those that each rule of the policy names."""
        found, fields = [], self._fields.all()
        scopes = [
            (scope, bidder_of(rule))
            for rule in self._policy.rules
            for scope in self._publishers.scopes(rule)
        ]
        for named, bidder in [({}, None), *scopes]:
            ways = [
                [bidder or ANY]
                if field == BIDDER
                else self._spellings(field, named.get(LOG_COLUMNS.get(field, "")))
                for field in fields
            ]
            for values in itertools.product(*ways):
                found.append(named | dict(zip(map(column, fields), values, strict=True)))
                self._logged |= {
                    (field, value): named[LOG_COLUMNS[field]]
                    for field, value in zip(fields, values, strict=True)
                    if value != ANY and field != BIDDER
                }
        schema = dict.fromkeys([*RULE_FIELDS, *map(column, fields)], pl.String)
        return pl.DataFrame(found, schema)

    def _spellings(self, field: str, value: str | None) -> list[str]:
        if value is None:
            return [ANY]
        seen = self._spelled.get((field, canonical(LOG_COLUMNS[field], value)), set())
        is_placement = LOG_COLUMNS[field] == "placement_id"
        usual = () if seen and is_placement else spellings(field, value, self._fields.host)
        return sorted(seen.union(usual))

    def lookups_for(self, fields: tuple[str, ...], keys: Iterable[Key]) -> pl.DataFrame:
        """Stand-ins for the traffic that has these values and no others."""
        found = []
        for key in keys:
            values = dict.fromkeys(self._fields.all(), ANY) | dict(zip(fields, key, strict=True))
            row = {column(field): value for field, value in values.items()}
            for field, value in values.items():
                if value != ANY and LOG_COLUMNS.get(field) in RULE_FIELDS:
                    guess = value.removesuffix("-outstream") if field == "mediaType" else value
                    row[LOG_COLUMNS[field]] = self._logged.get((field, value), guess)
            found.append(row)
        return self._publishers.filled_in(pl.DataFrame(found, self.guarded.schema))

    def crossed_with(self, current: RuleTable) -> pl.DataFrame:
        """Stand-ins for the traffic that both a current rule and a guardrail name."""
        fields = self._fields.all()
        own = self.lookups_for(current.fields, current.floors).select(map(column, fields)).rows()
        guarded = set(self.guarded.select(map(column, fields)).rows())
        return self.lookups_for(fields, sorted(_overlaps(own, guarded)))

    def default_floors(self, lookups: pl.DataFrame) -> pl.Series:
        return self._limits[ANY].default_floors(lookups)

    def with_limits(self, lookups: pl.DataFrame, current: RuleTable) -> pl.DataFrame:
        """Add `current_floor` and LIMITS."""
        lookups = lookups.with_columns(current_floor=current.floors_for(lookups))
        bidder = pl.col(column(BIDDER))
        whose = pl.when(bidder.is_in(list(self._limits))).then(bidder).otherwise(pl.lit(ANY))
        asked = lookups.select(*RULE_FIELDS, "current_floor", whose=whose).with_row_index()
        parts = [
            self._limits[name].of(own).with_columns(own["index"])
            for (name,), own in asked.group_by("whose")
        ]
        return lookups.with_columns(pl.concat(parts).sort("index").drop("index"))

    def field_choices(
        self, lookups: pl.DataFrame, needed: tuple[str, ...]
    ) -> list[tuple[str, ...]]:
        """The sets of fields, each with those `needed`, that tell apart all differing LIMITS."""
        distinct = lookups.select(*map(column, self._fields.all()), *RULE_FIELDS, *LIMITS).unique()

        def tell(columns: Iterable[str]) -> bool:
            own = list(columns)
            return distinct.n_unique(own) == distinct.n_unique([*own, *LIMITS])

        usable = self._fields.usable
        needed = tuple({*needed, *({BIDDER} & set(usable))})
        most = max(self._fields.most(), len(needed))
        enough = [
            each
            for size in range(1, most + 1)
            for each in itertools.combinations(usable, size)
            if set(needed) <= set(each) and tell(map(column, each))
        ]
        if not enough:
            raise self._refusal(distinct, needed)
        # The model gets all the room that is left, but no field that is there only for need.
        least = [set(each) for each in enough if not any(set(o) < set(each) for o in enough)]
        extra = [set(each) - set(self._fields.chosen) for each in enough]
        fair = [
            e
            for e, own in zip(enough, extra, strict=True)
            if any(own <= m <= set(e) for m in least)
        ]
        widest = [each for each in fair if not any(set(each) < set(other) for other in fair)]
        # With its field first, one rule holds a guardrail that could otherwise take many.
        unguarded = {field: (self.guarded[column(field)] == ANY).all() for field in usable}
        unguarded[BIDDER] = False
        reordered = (tuple(sorted(each, key=unguarded.__getitem__)) for each in widest)
        return list(dict.fromkeys([*widest, *reordered]))

    def _refusal(self, distinct: pl.DataFrame, needed: tuple[str, ...]) -> Exception:
        usable = [column(field) for field in self._fields.usable]
        named = [f for f in RULE_FIELDS if any(getattr(rule, f) for rule in self._policy.rules)]
        for size in range(len(named) + 1):
            for extra in itertools.combinations(named, size):
                own = [*usable, *extra]
                if extra and distinct.n_unique(own) == distinct.n_unique([*own, *LIMITS]):
                    return self._fields.lacking(
                        "the guardrails do not fit in a Prebid file: they", extra
                    )
            if size == 0 and distinct.n_unique(usable) == distinct.n_unique([*usable, *LIMITS]):
                break
        return self._fields.lacking(
            "the guardrails do not fit in a Prebid file: with the current floors, they", named
        )

    def patched(self, table: RuleTable, current: RuleTable) -> RuleTable:
        """With the rules that it takes for the guardrails to hold on combinations not yet seen.

        A rule for one placement outranks a minimum for one country, even if that country has not
        yet been seen there.
        """
        sources = [self.guarded]
        if any(each.max_step is not None for each in (self._policy, *self._policy.rules)):
            sources.append(self.lookups_for(current.fields, current.floors))
        named = {key for each in sources for key in each.select(map(column, table.fields)).rows()}
        patched, checked = RuleTable(table.fields, dict(table.floors)), set[Key]()
        while keys := _overlaps(patched.floors, named) - checked:
            checked |= keys
            ordered = sorted(keys, key=lambda key: (-key.count(ANY), key))
            limits = self.with_limits(self.lookups_for(table.fields, ordered), current)
            for key, (fallback, lowest, highest, _, ladder) in zip(
                ordered, limits.select(LIMITS).rows(), strict=True
            ):
                floor = patched.floors[patched.rule_for(key)]
                allowed = min(max(floor, lowest), highest)
                if ladder is not None:
                    steps = self.ladders[ladder]
                    allowed = nearest(
                        steps[(steps >= lowest) & (steps <= highest)], allowed, fallback
                    )
                if allowed != floor:
                    patched.floors[key] = allowed
        return patched


def nearest(prices: Floats, price: float, otherwise: float) -> float:
    return float(prices[np.abs(prices - price).argmin()]) if len(prices) else otherwise


def _overlaps(keys: Iterable[Key], others: set[Key]) -> set[Key]:
    """For each pair that can match the same traffic, the values of that traffic."""
    return {
        tuple(b if a == ANY else a for a, b in zip(key, other, strict=True))
        for key in keys
        for other in others
        if all(a == b or ANY in (a, b) for a, b in zip(key, other, strict=True))
    }
