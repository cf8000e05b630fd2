"""Chooses the few wildcard rules that keep the most of the worth of per-impression floors."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from floorcast.arrays import Floats, Indices
from floorcast.export.prebid.rule_table import (
    DELIMITER,
    Key,
    masked,
    number_keys,
    patterns,
)
from floorcast.ingest.prebid.ad_unit_column import ANY

# A rule must add more than rounding error.
SMALLEST_GAIN = 1e-4
# Six groups of 100 rules this long, and their other keys, are within the 60 KB that all hosts take.
BYTES_PER_RULE = 95


def sum_by(group: Indices, rows: Floats, groups: int) -> Floats:
    """Add up the rows of each group."""
    members = csr_array((np.ones(len(group)), (group, np.arange(len(group)))), (groups, len(group)))
    return np.asarray(members @ rows)


@dataclass(frozen=True)
class Choice:
    keys: list[Key]
    # The rule that Prebid would apply to each cell.
    rule_of: Indices
    worth: float
    # Whether the search ran out of room for more rules.
    full: bool


class _Pattern:
    """The possible rules that name the same fields."""

    def __init__(
        self, named: tuple[bool, ...], cells: list[Key], worth: Floats, tied: NDArray[np.bool_]
    ) -> None:
        self.keys, self.key_of = number_keys([masked(cell, named) for cell in cells])
        # A cell with no value for a named field matches none of them.
        whole = np.array([key.count(ANY) == named.count(False) for key in self.keys])
        # The cells that such a rule would take from their present one, and their summed worth.
        self.takes = whole[self.key_of]
        self.sums = sum_by(self.key_of[self.takes], worth[self.takes], len(self.keys))
        self.best = self.sums.max(axis=1)
        self._unties = tied[:, np.array(named)].any(axis=1)

    def gains(self, present: Floats) -> Floats:
        """What each rule would add, given what each cell is worth at present."""
        gains = self.best - np.bincount(self.key_of, present * self.takes)
        return np.where(np.bincount(self.key_of, self._unties & self.takes), 0, gains)

    def release(self, cells: Indices, worth: Floats) -> None:
        """These cells now have a rule that comes first, so none of this pattern can take them."""
        cells = cells[self.takes[cells]]
        self.takes[cells] = False
        keys, key_of = np.unique(self.key_of[cells], return_inverse=True)
        self.sums[keys] -= sum_by(key_of, worth[cells], len(keys))
        self.best[keys] = self.sums[keys].max(axis=1)


class _Search:
    """The rules chosen so far, and what each price would be worth as each one's floor."""

    def __init__(self, cells: list[Key], worth: Floats, tied: NDArray[np.bool_], most: int) -> None:
        shapes = patterns(len(cells[0]))[:-1]
        self.patterns = [_Pattern(named, cells, worth, tied) for named in shapes]
        self.worth, self.sums = worth, np.zeros((most + 1, worth.shape[1]))
        self.keys, self.sums[0] = [(ANY,) * len(cells[0])], worth.sum(axis=0)
        self.rule_of = np.zeros(len(cells), dtype=np.int64)

    def present(self) -> Floats:
        """What each cell is worth at its rule's best floor."""
        floors = self.sums.argmax(axis=1)[self.rule_of]
        return np.asarray(self.worth[np.arange(len(floors)), floors])

    def crowding(self, cells: dict[Key, int], present: Floats) -> NDArray[np.bool_]:
        """The cells that keep one of `cells` from its best floor, in the last rule it can have.

        No rule can single out a cell that has a `*`, so it is the others that must move.
        """
        crowding = np.zeros(len(present), bool)
        for rule, key in enumerate(self.keys):
            if (cell := cells.get(key)) is None:
                continue
            best = self.worth[cell].argmax()
            if self.worth[cell, best] > present[cell] + SMALLEST_GAIN:
                crowding |= (self.rule_of == rule) & (self.worth[:, best] < present)
        return crowding

    def add(self, rank: int, number: int) -> None:
        pattern = self.patterns[rank]
        taken = np.flatnonzero(pattern.takes & (pattern.key_of == number))
        losers, loser_of = np.unique(self.rule_of[taken], return_inverse=True)
        self.sums[losers] -= sum_by(loser_of, self.worth[taken], len(losers))
        self.sums[len(self.keys)], self.rule_of[taken] = pattern.sums[number], len(self.keys)
        self.keys.append(pattern.keys[number])
        for weaker in self.patterns[rank:]:
            weaker.release(taken, self.worth)


def _bytes(key: Key) -> int:
    """The most that a rule takes in the file."""
    return len(msgspec.json.encode(DELIMITER.join(key))) + len(":1234567.1234,")


def choose_rules(
    cells: list[Key],
    worth: Floats,
    first: Sequence[Key],
    most: int,
    tied: NDArray[np.bool_] | None = None,
    always_named: int | None = None,
    real: Sequence[int] = (),
) -> Choice:
    """Start from the rule that is all `*` and the rules in `first`, then add the best in turn.

    `cells` are distinct kinds of impression, with `*` for no value. `worth` is [cells, prices]:
    what each price is worth as the cell's floor. `tied` is [cells, fields]: no added rule that
    takes the cell may name the field. Every added rule names the field at `always_named`. Other
    cells make way for those at `real`, which have traffic. Rules are added until there are `most`,
    or they are as long as that many may be.
    """
    width = len(cells[0])
    tied = np.zeros((len(cells), width), dtype=bool) if tied is None else tied
    rules = _Search(cells, worth, tied, max(most, len(first)))
    wanted = set(first)
    for rank, pattern in enumerate(rules.patterns):
        for number, key in enumerate(pattern.keys):
            if key in wanted and patterns(width)[rank] == tuple(value != ANY for value in key):
                rules.add(rank, number)
    room = most * BYTES_PER_RULE - sum(map(_bytes, rules.keys))
    open_ended = {cells[cell]: cell for cell in real if ANY in cells[cell]}
    while len(rules.keys) < most:
        present = rules.present()
        # Making way gains a cell nothing itself, so it gets just enough credit to earn a rule.
        present -= 2 * SMALLEST_GAIN * rules.crowding(open_ended, present)
        gains = [
            pattern.gains(present) if always_named is None or named[always_named] else np.zeros(1)
            for pattern, named in zip(rules.patterns, patterns(width), strict=False)
        ]
        # Among equal rules, the one that names the fewest fields also covers traffic not yet seen.
        best = max(gain.max() for gain in gains)
        rank = max(
            rank for rank, gain in enumerate(gains) if gain.max() >= best - SMALLEST_GAIN / 2
        )
        number = int(gains[rank].argmax())
        room -= _bytes(rules.patterns[rank].keys[number])
        if best < SMALLEST_GAIN or room < 0:
            break
        rules.add(rank, number)
    used, rule_of = np.unique(rules.rule_of, return_inverse=True)
    full = len(rules.keys) >= most or room < 0
    return Choice([rules.keys[rule] for rule in used], rule_of, float(rules.present().sum()), full)


def exact_rules(
    cells: list[Key], floors: Floats, weights: Floats, first: Sequence[Key], most: int
) -> dict[Key, float] | None:
    """At most `most` rules that give each cell its own floor, or None. A NaN floor is any."""
    known = ~np.isnan(floors)
    prices = np.unique(floors[known])
    if len(prices) > most:
        return None
    right = floors[:, None] == prices
    # Every cell counts, and of equally short tables, unseen traffic gets the commonest floor.
    weights, forced = 1 + weights / max(weights.sum(), 1), list(first)
    while True:
        choice = choose_rules(cells, right * weights[:, None], forced, most)
        chosen = prices[
            sum_by(choice.rule_of, right * weights[:, None], len(choice.keys)).argmax(1)
        ]
        wrong = np.flatnonzero(known & (chosen[choice.rule_of] != floors))
        if not len(wrong):
            fits = len(choice.keys) <= most
            return dict(zip(choice.keys, chosen.tolist(), strict=True)) if fits else None
        # No rule can single out a cell with a `*`, so the cells that share its rule must give way.
        stuck = [
            cell for cell in wrong if ANY in cells[cell] and weights[cell] < len(cells) * 2 + 1
        ]
        if not stuck and (len(forced) >= most or {cells[cell] for cell in wrong} <= set(forced)):
            return None
        # No other cell's weight is above 2, so this outweighs them all together.
        weights[stuck] = len(cells) * 2 + 1
        forced = list(dict.fromkeys(forced + [cells[cell] for cell in stuck or wrong]))
        if len(forced) > most:
            return None
