"""Chooses the few wildcard rules that keep the most of the worth of per-impression floors."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from floorcast.arrays import Floats, Indices
from floorcast.integrations.prebid.floors_file import ANY, MOST_RULES, RULE_BYTES, rule_bytes

Key = tuple[str, ...]
# A rule must add more than rounding error.
SMALLEST_GAIN = 1e-4


def sum_by(group: Indices, rows: Floats, groups: int) -> Floats:
    members = csr_array((np.ones(len(group)), (group, np.arange(len(group)))), (groups, len(group)))
    return np.asarray(members @ rows)


def number_keys(keys: list[Key]) -> tuple[list[Key], Indices]:
    """The distinct keys, and each key's place among them."""
    places: dict[Key, int] = {}
    numbers = [places.setdefault(key, len(places)) for key in keys]
    return list(places), np.array(numbers, dtype=np.int64)


@dataclass(frozen=True)
class Choice:
    keys: list[Key]
    # The rule that Prebid would apply to each cell.
    rule_of: Indices
    worth: float


class _Pattern:
    """The possible rules that name the same fields."""

    def __init__(self, named: tuple[bool, ...], cells: list[Key], worth: Floats) -> None:
        masked = [
            tuple(v if on else ANY for v, on in zip(cell, named, strict=True)) for cell in cells
        ]
        self.keys, self.key_of = number_keys(masked)
        # A cell with no value for a named field matches none of them.
        whole = np.array([key.count(ANY) == named.count(False) for key in self.keys])
        # The cells that such a rule would take from their present one, and their summed worth.
        self.takes = whole[self.key_of]
        self.sums = sum_by(self.key_of[self.takes], worth[self.takes], len(self.keys))
        self.best = self.sums.max(axis=1)

    def gains(self, present: Floats) -> Floats:
        return np.asarray(self.best - np.bincount(self.key_of, present * self.takes))

    def release(self, cells: Indices, worth: Floats) -> None:
        cells = cells[self.takes[cells]]
        self.takes[cells] = False
        keys, key_of = np.unique(self.key_of[cells], return_inverse=True)
        self.sums[keys] -= sum_by(key_of, worth[cells], len(keys))
        self.best[keys] = self.sums[keys].max(axis=1)


class _Rules:
    def __init__(self, cells: list[Key], worth: Floats) -> None:
        # In Prebid's order of precedence: the fewest wildcards, then the leftmost named field.
        shapes = sorted(
            itertools.product((True, False), repeat=len(cells[0])), key=sum, reverse=True
        )
        self.patterns = [_Pattern(named, cells, worth) for named in shapes[:-1]]
        self.worth, self.sums = worth, np.zeros((MOST_RULES, worth.shape[1]))
        self.keys, self.sums[0] = [(ANY,) * len(cells[0])], worth.sum(axis=0)
        self.rule_of = np.zeros(len(cells), dtype=np.int64)

    def present(self) -> Floats:
        """What each cell is worth at its rule's best floor."""
        floors = self.sums.argmax(axis=1)[self.rule_of]
        return np.asarray(self.worth[np.arange(len(floors)), floors])

    def add(self, rank: int, number: int) -> bool:
        """False if the file has no room for the rule."""
        pattern = self.patterns[rank]
        keys = [*self.keys, pattern.keys[number]]
        if len(keys) > MOST_RULES or sum(map(rule_bytes, keys)) > RULE_BYTES:
            return False
        taken = np.flatnonzero(pattern.takes & (pattern.key_of == number))
        self.sums -= sum_by(self.rule_of[taken], self.worth[taken], MOST_RULES)
        self.sums[len(self.keys)], self.rule_of[taken] = pattern.sums[number], len(self.keys)
        self.keys = keys
        for weaker in self.patterns[rank:]:
            weaker.release(taken, self.worth)
        return True


def choose_rules(cells: list[Key], worth: Floats, first: list[Key]) -> Choice:
    """Start from the rule that is all `*` and the rules in `first`, then add the best in turn.

    `cells` are kinds of impression, with `*` for an unknown value; they include `first` and the
    one that is all `*`. `worth` is [cells, prices]: what each price is worth as the cell's floor.
    """
    distinct, cell_of = number_keys(cells)
    rules = _Rules(distinct, sum_by(cell_of, worth, len(distinct)))
    for key in first:
        for rank, pattern in enumerate(rules.patterns):
            cell = distinct.index(key)
            if pattern.takes[cell] and pattern.keys[pattern.key_of[cell]] == key:
                rules.add(rank, pattern.key_of[cell])
    while True:
        present = rules.present()
        gains = [pattern.gains(present) for pattern in rules.patterns]
        # Of equal rules, the one that names the fewest fields also covers traffic not yet seen.
        best = max(gain.max() for gain in gains)
        rank = max(
            rank for rank, gain in enumerate(gains) if gain.max() >= best - SMALLEST_GAIN / 2
        )
        if best < SMALLEST_GAIN or not rules.add(rank, int(gains[rank].argmax())):
            break
    used, rule_of = np.unique(rules.rule_of, return_inverse=True)
    return Choice([rules.keys[rule] for rule in used], rule_of[cell_of], float(present.sum()))
