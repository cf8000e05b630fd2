"""One group of floor rules, and the rule that Prebid picks from it."""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from floorcast.arrays import Floats, Indices
from floorcast.ingest.prebid.ad_unit_column import ANY

# Prebid's default separator of the values in a rule's name.
DELIMITER = "|"
# The field that holds a bidder's name.
BIDDER = "bidder"
# Prebid rounds a floor to this many decimals, so a file holds no more.
DECIMALS = 4
# A rule's or a lookup's values, one for each field.
Key = tuple[str, ...]


@cache
def patterns(width: int) -> list[tuple[bool, ...]]:
    """Which fields a rule names, in order of precedence: the most, and then the leftmost."""
    return sorted(itertools.product((True, False), repeat=width), key=sum, reverse=True)


def masked(key: Key, named: tuple[bool, ...]) -> Key:
    return tuple(value if on else ANY for value, on in zip(key, named, strict=True))


def number_keys(keys: list[Key]) -> tuple[list[Key], Indices]:
    """The distinct keys, and each key's place among them."""
    places: dict[Key, int] = {}
    numbers = [places.setdefault(key, len(places)) for key in keys]
    return list(places), np.array(numbers, dtype=np.int64)


@dataclass(frozen=True)
class RuleTable:
    fields: tuple[str, ...]
    # One of the rules is all `*`, so every lookup finds a floor.
    floors: dict[Key, float]

    def rule_for(self, values: Key) -> Key:
        """The rule that Prebid applies to these values."""
        keys = (masked(values, named) for named in patterns(len(self.fields)))
        return next(key for key in keys if key in self.floors)

    def rules_for(self, lookups: pl.DataFrame) -> tuple[list[Key], Indices]:
        """The rules that apply to a table with a column for each field, and each row's place."""
        values = lookups.select(map(column, self.fields))
        distinct = values.unique(maintain_order=True)
        rules, rule_of = number_keys([self.rule_for(each) for each in distinct.rows()])
        found = values.join(
            distinct.with_columns(rule=rule_of), values.columns, maintain_order="left"
        )
        return rules, found["rule"].to_numpy()

    def floors_for(self, lookups: pl.DataFrame) -> Floats:
        rules, rule_of = self.rules_for(lookups)
        return np.array([self.floors[key] for key in rules], dtype=np.float64)[rule_of]

    def values_of(self, field: str) -> set[str]:
        """The values of a field that some rule names."""
        at = self.fields.index(field) if field in self.fields else None
        return set() if at is None else {key[at] for key in self.floors} - {ANY}

    def named_fields(self) -> tuple[str, ...]:
        return tuple(field for field in self.fields if self.values_of(field))

    def without_idle_fields(self) -> RuleTable:
        """Leave out the fields that no rule names, but keep one, since Prebid needs a field."""
        used = [self.fields.index(field) for field in self.named_fields()] or [0]
        floors = {tuple(key[at] for at in used): floor for key, floor in self.floors.items()}
        return RuleTable(tuple(self.fields[at] for at in used), floors)


def column(field: str) -> str:
    """A field's column in the lookups. The prefix keeps it apart from the log's own columns."""
    return f"prebid_{field}"
