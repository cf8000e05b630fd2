"""Holds outcomes until they are complete or look like a fair sample, and then learns from them."""

import math
from collections import Counter
from dataclasses import dataclass, fields

import numpy as np

from floorcast.arrays import Floats
from floorcast.pricing._drift import LEVEL_COLUMNS, Drift
from floorcast.pricing.drift import levels
from floorcast.pricing.drift.evidence import (
    COLUMNS,
    EXPECTED_UNSOLD,
    KEY,
    OUTCOMES,
    PUBLISHER,
    TOLERANCE,
    UNSOLD,
    WEIGHT,
    WEIGHTED_SHIFT,
    Evidence,
    added,
    imbalance,
    plausible,
    sums_of,
)

# Reports are complete when their count is this close to the count that was priced.
COMPLETE = 0.02
# Fewer complete outcomes than this wait for more, so that placements can be compared.
FEWEST_COMPLETE = 50
FEWEST_SAMPLED = 300
# To overrule one-sided reports takes this share as many, within these bounds. Otherwise, among
# thousands of tries, some would pass by chance.
SHARE_AFTER_DOUBT, FEWEST_AFTER_DOUBT, MOST_AFTER_DOUBT = 0.25, 1500, 30_000
# Held outcomes are judged at every report, so they would pass as soon as most had come.
HELD_TOLERANCE = TOLERANCE / 2
# Some platforms first report every impression as unsold, which makes the count complete.
GROSS_TOLERANCE = math.log(5)
# The outcomes over which the reported share, and each publisher's balance, are remembered.
SHARE_MEMORY, PUBLISHER_MEMORY = 20_000, 2000
# The standard errors by which a sample, and one publisher's reports, may stray by chance.
SAMPLE_ERRORS, PUBLISHER_ERRORS = 1, 3
NO_SUMS = np.empty((0, COLUMNS))


@dataclass
class Tally:
    learned: float = 0
    # Since the outcomes that now wait began to.
    priced: float = 0
    reported: float = 0
    waiting_since: float = 0
    # Before that, fading.
    priced_before: float = 0
    reported_before: float = 0
    newest_auction: float = 0
    # The outcomes that have looked one-sided since any were trusted.
    doubted: float = 0


class Adaptation(Drift):
    """Any number of threads may price with it. Those that change it must take turns."""

    def __init__(self, max_factor: float, half_life_seconds: float) -> None:
        super().__init__(max_factor, half_life_seconds)
        self.tally = Tally()
        # Sums of evidence: for outcomes not yet judged, for those that looked one-sided, and for
        # each publisher's latest.
        self._recent = self._held = self._publishers = NO_SUMS
        # Outcomes that this process has not learned from, by reason.
        self.ignored: Counter[str] = Counter()

    def overall_shift(self, now: float) -> float:
        shift = levels.typical_shift(self.levels, now, self.half_life)
        return min(max(shift, -self.bound), self.bound)

    @property
    def one_sided(self) -> bool:
        return self.tally.doubted > 0

    def waiting(self) -> dict[str, float]:
        """How many outcomes wait, by reason."""
        held = self._held.sum(axis=0)
        side = "losses_missing" if imbalance(held) < 0 else "wins_missing"
        counts = {"too_few": self._recent[:, OUTCOMES].sum(), side: held[OUTCOMES]}
        return {"losses_missing": 0, "wins_missing": 0} | {k: float(n) for k, n in counts.items()}

    def note_priced(self, count: int, latest: float) -> None:
        """`latest` is the timestamp of the last of them."""
        self.tally.priced += count
        # No outcome can be newer than what is being priced, unless its clock was wrong.
        self.tally.newest_auction = min(self.tally.newest_auction, latest)

    def note_replaced(self, count: int) -> None:
        """Sales that were first reported as unsold.

        They swell the count, and for a moment can make up for outcomes that are still on their way.
        As earlier reports with nothing priced, they keep that from passing for complete.
        """
        self.tally.reported_before += count

    def learn(self, evidence: Evidence, now: float, stands_for: float) -> None:
        tally = self.tally
        if tally.reported and abs(now - tally.waiting_since) > self.half_life:
            self._start_afresh()
        if not tally.reported:
            tally.waiting_since = now
        times = evidence["auction_time"]
        fresh = times >= min(tally.newest_auction, now) - self.half_life
        tally.newest_auction = times.max(initial=min(tally.newest_auction, now))
        tally.reported += round(stands_for * fresh.sum())
        sound = plausible(evidence)
        self.ignored["late"] += round(stands_for * (~fresh).sum())
        self.ignored["implausible"] += round(stands_for * (fresh & ~sound).sum())

        used = fresh & sound & (evidence["known"] > 0)
        sums = added(sums_of(evidence if used.all() else evidence[used]))
        sums[:, OUTCOMES:] *= stands_for
        # A sample stands for the whole in the counts, but its reading is no more precise for that.
        sums[:, [WEIGHT, WEIGHTED_SHIFT]] /= stands_for
        self._recent = added(self._recent, sums) if len(self._recent) else sums
        self._publishers = added(self._publishers, sums, by=PUBLISHER)
        counts = self._publishers[:, [OUTCOMES]]
        self._publishers[:, OUTCOMES:] *= np.minimum(1, PUBLISHER_MEMORY / counts)
        if (trusted := self._trusted()) is not None:
            self._start_afresh(learned=float(trusted[:, OUTCOMES].sum()))
            tally.doubted = 0
            self._move_levels(trusted[trusted[:, WEIGHT] > 1e-6], now)

    def _trusted(self) -> Floats | None:
        """The waiting sums to learn from, or None if they must wait on."""
        tally = self.tally
        pairs = (tally.reported, tally.priced), (tally.reported_before, tally.priced_before)
        # The earlier reports must be complete too, or a replica's uneven part could pass by chance.
        if all(abs(reported - priced) <= COMPLETE * priced for reported, priced in pairs):
            return self._nearly_complete() if tally.reported >= FEWEST_COMPLETE else None
        held, recent = self._of_fair_publishers(self._held), self._of_fair_publishers(self._recent)
        together = held.sum(axis=0) + recent.sum(axis=0)
        if len(held) and abs(imbalance(together, HELD_TOLERANCE)) <= 1:
            return added(held, recent)
        count = self._recent[:, OUTCOMES].sum()
        after_doubt = min(
            max(SHARE_AFTER_DOUBT * tally.doubted, FEWEST_AFTER_DOUBT), MOST_AFTER_DOUBT
        )
        if count < (after_doubt if tally.doubted else FEWEST_SAMPLED):
            return None
        sums, errors = recent.sum(axis=0), 0 if tally.doubted else SAMPLE_ERRORS
        if sums[OUTCOMES] >= FEWEST_SAMPLED and abs(imbalance(sums, errors=errors)) <= 1:
            return recent
        self._hold_recent()
        return None

    def _hold_recent(self) -> None:
        self.tally.doubted += float(self._recent[:, OUTCOMES].sum())
        self._held, self._recent = added(self._held, self._recent), NO_SUMS

    def _nearly_complete(self) -> Floats | None:
        """The few that are missing may all be one side of a small publisher's."""
        sums = added(self._held, self._recent)
        if abs(imbalance(sums.sum(axis=0), GROSS_TOLERANCE, PUBLISHER_ERRORS)) > 1:
            self._hold_recent()
            return None
        fair = self._of_fair_publishers(sums)
        unfair = sums.sum(axis=0) - fair.sum(axis=0)
        missing = self.tally.priced - self.tally.reported
        return fair if 2 * missing > abs(unfair[UNSOLD] - unfair[EXPECTED_UNSOLD]) else sums

    def _of_fair_publishers(self, sums: Floats) -> Floats:
        """A small publisher's one-sided reports would be lost among the others'."""
        if len(self._publishers) < 2:
            return sums
        unfair = np.abs(imbalance(self._publishers, errors=PUBLISHER_ERRORS)) > 1
        if unfair.all() or not unfair.any():
            return sums
        return np.asarray(sums[~np.isin(sums[:, PUBLISHER], self._publishers[unfair, KEY])])

    def _start_afresh(self, learned: float = 0) -> None:
        tally = self.tally
        waiting = self._held[:, OUTCOMES].sum() + self._recent[:, OUTCOMES].sum()
        self.ignored["partial"] += round(waiting - learned)
        kept = math.exp(-tally.reported / SHARE_MEMORY)
        tally.priced_before = kept * tally.priced_before + tally.priced
        tally.reported_before = kept * tally.reported_before + tally.reported
        tally.learned, tally.priced, tally.reported = tally.learned + learned, 0, 0
        self._held = self._recent = NO_SUMS

    def _move_levels(self, sums: Floats, now: float) -> None:
        if len(sums):
            shifts = sums[:, WEIGHTED_SHIFT] / sums[:, WEIGHT]
            readings = levels.Readings(sums[:, KEY], sums[:, PUBLISHER], shifts, sums[:, WEIGHT])
            self.levels = levels.updated(self.levels, readings, now, self.half_life, self.bound)

    def packed(self) -> Floats:
        """All of the state, as `unpack` takes it."""
        tables = self.levels, self._recent, self._held, self._publishers
        parts = np.array([*vars(self.tally).values()]), *(table.ravel() for table in tables)
        return np.concatenate([[len(part) for part in parts[1:]], *parts])

    def unpack(self, packed: Floats) -> None:
        sizes = [4, len(fields(Tally)), *packed[:3].astype(int)]
        _, tally, own_levels, *sums = np.split(packed.copy(), np.cumsum(sizes))
        self.tally, self.levels = Tally(*tally.tolist()), own_levels.reshape(-1, len(LEVEL_COLUMNS))
        self._recent, self._held, self._publishers = (each.reshape(-1, COLUMNS) for each in sums)
