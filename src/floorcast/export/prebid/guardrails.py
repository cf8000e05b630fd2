"""What the policy allows of each lookup, also for traffic that the log does not have."""

import itertools
from collections.abc import Iterable

import polars as pl

from floorcast.auction import Auction
from floorcast.export.prebid.fields import Fields
from floorcast.export.prebid.lookups import LOG_COLUMNS, spellings
from floorcast.export.prebid.publishers import Publishers
from floorcast.export.prebid.rule_table import BIDDER, DECIMALS, Key, RuleTable, column
from floorcast.features.synonyms import canonical
from floorcast.ingest.prebid.ad_unit_column import ANY
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.shared_floors import limits_table
from floorcast.settings.policy import RULE_FIELDS

# One rule can keep to only one set of these, so they must be the same throughout a cell.
LIMITS = ("fallback", "lowest", "highest", "max_risk", "ladder")


class LookupLimits:
    """Finds the traffic that the guardrails name, and asks the policy for its limits."""

    def __init__(
        self, lookups: pl.DataFrame, fields: Fields, pricer: Pricer, auction: Auction
    ) -> None:
        self._fields, self._pricer, self._auction = fields, pricer, auction
        self._policy = pricer.settings.policy
        # A guardrail names values as the log has them, and a rule as the host is sent them. These
        # two translate each way.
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
        """A stand-in with no values, and others for the traffic that each guardrail names."""
        found, fields = [], self._fields.all()
        scopes = [
            (scope, rule.bidder and rule.bidder.strip().lower())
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

    def stand_ins(self, fields: tuple[str, ...], keys: Iterable[Key]) -> pl.DataFrame:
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
        own = self.stand_ins(current.fields, current.floors).select(map(column, fields)).rows()
        guarded = set(self.guarded.select(map(column, fields)).rows())
        return self.stand_ins(fields, sorted(_overlaps(own, guarded)))

    def default_floors(self, lookups: pl.DataFrame) -> pl.Series:
        asked = lookups.select(RULE_FIELDS)
        return limits_table(self._pricer, asked, self._auction)["default_floor"]

    def with_limits(self, lookups: pl.DataFrame, current: RuleTable) -> pl.DataFrame:
        """Add each lookup's `current_floor`, and the LIMITS that follow from it."""
        lookups = lookups.with_columns(current_floor=current.floors_for(lookups))
        return lookups.with_columns(self._ask(lookups).select(LIMITS))

    def _ask(self, lookups: pl.DataFrame, probe: pl.Series | None = None) -> pl.DataFrame:
        asked = lookups.select(*RULE_FIELDS, "current_floor", floor=pl.lit(probe, pl.Float64))
        limits = limits_table(self._pricer, asked, self._auction, lookups[column(BIDDER)])
        prices = pl.col("fallback", "lowest", "highest", "nearest_to_probe")
        return limits.with_columns(prices.round(DECIMALS))

    def field_choices(
        self, lookups: pl.DataFrame, needed: tuple[str, ...]
    ) -> list[tuple[str, ...]]:
        """The sets of fields worth trying. Each has those `needed`, and keeps LIMITS apart."""
        distinct = lookups.select(*map(column, self._fields.all()), *RULE_FIELDS, *LIMITS).unique()

        def tells_apart(columns: Iterable[str]) -> bool:
            own = list(columns)
            return distinct.n_unique(own) == distinct.n_unique([*own, *LIMITS])

        usable = self._fields.usable
        needed = tuple({*needed, *self._fields.of_cells, *({BIDDER} & set(usable))})
        most = max(self._fields.most(), len(needed))
        enough = [
            each
            for size in range(1, most + 1)
            for each in itertools.combinations(usable, size)
            if set(needed) <= set(each) and tells_apart(map(column, each))
        ]
        if not enough:
            raise self._refusal(distinct, needed)
        # A field that the user did not choose is used only where the limits cannot do without it.
        # Whatever room is left goes to the chosen fields.
        minimal = [set(each) for each in enough if not any(set(o) < set(each) for o in enough)]
        justified = [
            each
            for each in enough
            if any(set(each) - set(self._fields.chosen) <= core <= set(each) for core in minimal)
        ]
        widest = [each for each in justified if not any(set(each) < set(o) for o in justified)]
        # Prebid prefers the rule that names the leftmost field. With a guardrail's field first, one
        # rule can hold it where many would be needed, so that order is tried too.
        unguarded = {field: (self.guarded[column(field)] == ANY).all() for field in usable}
        unguarded[BIDDER] = False
        reordered = (tuple(sorted(each, key=unguarded.__getitem__)) for each in widest)
        return list(dict.fromkeys([*widest, *reordered]))

    def _refusal(self, distinct: pl.DataFrame, needed: tuple[str, ...]) -> Exception:
        """An error that names the fewest columns that the rules would need, and cannot have."""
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
        """Add the rules that it takes for the guardrails to hold on combinations not yet seen.

        A rule for one placement outranks a minimum for one country, even if that country has not
        yet been seen there.
        """
        sources = [self.guarded]
        if any(each.max_step is not None for each in (self._policy, *self._policy.rules)):
            sources.append(self.stand_ins(current.fields, current.floors))
        named = {key for each in sources for key in each.select(map(column, table.fields)).rows()}
        patched, checked = RuleTable(table.fields, dict(table.floors)), set[Key]()
        while keys := _overlaps(patched.floors, named) - checked:
            checked |= keys
            # A new rule changes the floor of those that name more, so the most general go first.
            for wildcards in sorted({key.count(ANY) for key in keys}, reverse=True):
                own = sorted(key for key in keys if key.count(ANY) == wildcards)
                lookups = self.stand_ins(table.fields, own)
                lookups = lookups.with_columns(current_floor=current.floors_for(lookups))
                floors = pl.Series([patched.floors[patched.rule_for(key)] for key in own])
                nearest = self._ask(lookups, floors)["nearest_to_probe"]
                for key, floor, allowed in zip(own, floors, nearest, strict=True):
                    if allowed != round(floor, DECIMALS):
                        patched.floors[key] = allowed
        return patched


def _overlaps(keys: Iterable[Key], others: set[Key]) -> set[Key]:
    """The values of the traffic that both one of `keys` and one of `others` would match."""
    return {
        tuple(b if a == ANY else a for a, b in zip(key, other, strict=True))
        for key in keys
        for other in others
        if all(a == b or ANY in (a, b) for a, b in zip(key, other, strict=True))
    }
