"""Ends a round of held steps: learns from it, and moves the home floors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from floorcast.arrays import Flags, Floats, Indices
from floorcast.climbing.findings import DAY_SECONDS
from floorcast.climbing.growth import FULL_STEP
from floorcast.climbing.readings import Tally, tally
from floorcast.climbing.slopes import CELL_DRIFT, Change, Slopes, evidence_of, steepness_of
from floorcast.model_store.climb import CLEAR_MEMORY, CLEAR_NOTCH, Climb, Readings
from floorcast.pricing._held import LEAST_BASE_SHARE, moved_floor

# The last days of a round are read, as this share of it. Its first days show where that came from.
SETTLED_SHARE, EARLY_DAYS = 4 / 7, 3
# The bits of a part's kind.
RESPONDS, REMEMBERS, ALONE = 1, 2, 4
# The evidence of earlier rounds fades by this factor in each, since markets change.
FADING = 0.8
# In one round, a floor may rise or fall by these factors.
LARGEST_RISE, LARGEST_FALL = 1.45, 0.5
# Steps count once at least this share of them reached the auctions, in this many cells.
LEAST_OBEYED, FEWEST_CELLS = 0.3, 3
# A round has found nothing for a part if its moves gain less than this, in units of its steepness.
NEGLIGIBLE = 0.004
# With a gain of this much, they overrule the network, which cannot see how rivals react.
CLEAR_GAIN = 0.02
# Where they find nothing, steps shrink by this factor and stop below this size. They start again
# every few rounds.
TAPER, SMALLEST_STEP, ROUNDS_AT_REST = 0.7, 0.08, 12


@dataclass(frozen=True)
class EndedRound:
    """`rows` have the round's own floors. `currents` is each cell's mean current floor."""

    climb: Climb
    rows: pl.DataFrame
    cells: Indices
    currents: Floats
    now: float

    def learned(self, kinds: Indices) -> Climb:
        """With this round's evidence, and the home floors that follow from it.

        Parts that share a number in `kinds` are expected to be much alike.
        """
        climb, days = self.climb, float(self.climb.round.days)
        late = self._tally(SETTLED_SHARE * days, 0)
        early = self._tally(days, days - EARLY_DAYS)
        readings, memories = self._readings(early, late)
        precisions, pulls = FADING * climb.parts.precisions, FADING * climb.parts.pulls
        tested = np.zeros(len(kinds), bool)
        for part in range(len(kinds)):
            if change := _change(climb.readings, early.worths, readings, part):
                precision, pull = evidence_of(change, steepness_of(part))
                precisions[part] += precision
                pulls[part] += pull
                tested[part] = True
        overruled = climb.parts.overruled.copy()
        targets, gains = readings.floors.copy(), np.zeros(len(kinds))
        kinds = np.where(memories > CLEAR_MEMORY, kinds | REMEMBERS, kinds)
        for part in np.flatnonzero(tested).tolist():
            slopes = Slopes(precisions, pulls, part, kinds, _patience(climb, part, kinds[part]))
            centres = readings.floors[:, part]
            weights = late.shares[:, part] * self.stepping
            targets[:, part], gained = self._moves(slopes, centres)
            gains[part] = gained @ weights / weights.sum() / steepness_of(part)
            # A bidder that learns within hours shows no change over days, but a raise still pays.
            if not kinds[part] & (RESPONDS | REMEMBERS):
                memories[part] = max(memories[part], slopes.score(centres, weights))
            overruled[part] |= part > 0 and kinds[part] == RESPONDS and gains[part] > CLEAR_GAIN
        parts = climb.parts._replace(
            precisions=precisions,
            pulls=pulls,
            overruled=overruled,
            memory_scores=np.fmax(climb.parts.memory_scores, np.where(tested, memories, np.nan)),
            step_sizes=self._step_sizes(tested, gains > NEGLIGIBLE),
        )
        return climb._replace(
            parts=parts,
            floors=climb.floors._replace(homes=self._homes(targets, tested, late.shares)),
            readings=readings,
        )

    @cached_property
    def stepping(self) -> Flags:
        return np.asarray(
            (self.climb.cells.levels > 0) & ~self.climb.cells.held_out & ~np.isnan(self.currents)
        )

    @cached_property
    def _levels(self) -> Floats:
        """[cells, 1], and 1 for the cells that have none."""
        return np.where(self.climb.cells.levels > 0, self.climb.cells.levels, 1)[:, None]

    @cached_property
    def _floors(self) -> tuple[Floats, Floats]:
        """Each floor without its step, and that step, in price levels."""
        centres, stepped = planned_floors(self.climb, np.nan_to_num(self.currents))
        return centres / self._levels, (stepped - centres) / self._levels

    def _tally(self, start: float, stop: float) -> Tally:
        """From and to this many days before the end."""
        ago = (self.now - self.rows["time"].to_numpy()) / DAY_SECONDS
        within = (ago < start) & (ago >= stop)
        found = tally(self.rows.filter(within), self.cells[within], self.climb)
        return found._replace(worths=np.where(self.stepping[:, None], found.worths, np.nan))

    def _readings(self, early: Tally, late: Tally) -> tuple[Readings, Floats]:
        """Also how far each part's answer to its steps grew within the round, in standard errors.

        That goes by how often it met its floor. What it won would change with its rivals' bids too.
        """
        centres, steps = self._floors
        steps = steps * _obeyed(late.floors / self._levels - centres, steps)
        jumps = steps - np.nan_to_num(self.climb.readings.steps)
        growth = late.bid_rates - early.bid_rates
        noise = early.bid_variances + late.bid_variances + CELL_DRIFT**2 / 4
        weights = np.where(self.stepping[:, None] & ~np.isnan(growth), 1 / noise, 0)
        jumps -= (weights * jumps).sum(axis=0) / (weights.sum(axis=0) + 1e-12)
        information = (weights * jumps**2).sum(axis=0) + 1e-12
        slopes = (weights * jumps * np.nan_to_num(growth)).sum(axis=0) / information
        return Readings(centres, steps, late.worths, late.variances), slopes * np.sqrt(information)

    def _moves(self, slopes: Slopes, centres: Floats) -> tuple[Floats, Floats]:
        lowest = np.where(centres < LEAST_BASE_SHARE / 2, 0, LARGEST_FALL * centres)
        return slopes.best_moves(centres, lowest, moved_floor(centres, LARGEST_RISE, 1))

    def _homes(self, targets: Floats, tested: Flags, shares: Floats) -> Floats:
        """The multiples that give these floors. Other cells take the mean of the stepping ones'."""
        climb, currents = self.climb, np.nan_to_num(self.currents)[:, None]
        floors = currents + (targets * self._levels - currents) / climb.cells.kept[:, None]
        homes = multiples_for(floors.clip(0), currents, climb.cells.levels[:, None])
        if self.stepping.any():
            homes[~self.stepping] = np.average(
                homes[self.stepping], 0, shares[self.stepping] + 1e-12
            )
        return np.where(tested, homes, climb.floors.homes)

    def _step_sizes(self, tested: Flags, found: Flags) -> Floats:
        sizes = self.climb.parts.step_sizes
        sizes = np.where(found, FULL_STEP, np.where(tested, TAPER, 1) * sizes)
        wakes = self.climb.round.number % ROUNDS_AT_REST == 0
        return np.where(sizes >= SMALLEST_STEP, sizes, wakes * TAPER * FULL_STEP)


def planned_floors(climb: Climb, currents: Floats) -> tuple[Floats, Floats]:
    """[cells, parts]: each floor at its home, and then with its step, from these current floors."""
    levels, currents = climb.cells.levels[:, None], currents[:, None]
    kept = (climb.cells.kept * ~climb.cells.held_out)[:, None]
    centres = currents + kept * (moved_floor(currents, climb.floors.homes, levels) - currents)
    return centres, moved_floor(centres, 1 + climb.floors.steps, levels)


def multiples_for(floors: Floats, currents: Floats, levels: Floats) -> Floats:
    """The inverse of `moved_floor`."""
    base = np.where(floors > currents, np.maximum(currents, LEAST_BASE_SHARE * levels), currents)
    return np.asarray(1 + (floors - currents) / np.maximum(base, 1e-12))


def _patience(climb: Climb, part: int, kind: int) -> float:
    """How much of a raise's first cost is expected to be repaid after the round, from 0 to 1."""
    if not kind & REMEMBERS:
        return 0
    if kind & ALONE:
        # Only the bidders that make the notch repay it, and they do so by outbidding each other.
        return max(float(climb.parts.notch_depths[part]) ** 3, 0.25)
    return 1 if climb.parts.notches[part] > CLEAR_NOTCH and not kind & RESPONDS else 0.5


def _obeyed(seen: Floats, planned: Floats) -> Floats:
    """For each part, the share of its steps that the logged floors show, or 0 if that is little.

    Guardrails, ladders and the shared rules of an exported file can all blunt a step.
    """
    planned = planned * ~np.isnan(seen)
    shares = (np.nan_to_num(seen) * planned).sum(axis=0) / (np.square(planned).sum(axis=0) + 1e-12)
    return np.where(shares >= LEAST_OBEYED, np.minimum(shares, 1), 0)


def _change(before: Readings, early: Floats, after: Readings, part: int) -> Change | None:
    both = np.array([before, after])[..., part]
    known = ~np.isnan(both + early[:, part]).any(axis=(0, 1))
    floors, steps, worths, variances = both[..., known].swapaxes(0, 1)
    if known.sum() < FEWEST_CELLS or not steps[1].any():
        return None
    changes = np.column_stack([early[known, part], worths[1]]) - worths[0][:, None]
    return Change(changes, variances.sum(axis=0), floors, steps)
