"""From the last model's climb and a new log to the next model's."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import polars as pl

from floorcast.arrays import Floats, Indices
from floorcast.auction import Auction
from floorcast.climbing import budget
from floorcast.climbing.cells import cells_of, deal_held_out, mean_by
from floorcast.climbing.findings import DAY_SECONDS, notches_in, pacing_in, tried_multiples
from floorcast.climbing.growth import first_climb, grown
from floorcast.climbing.rounds import ALONE, REMEMBERS, RESPONDS, EndedRound
from floorcast.climbing.steps import with_steps
from floorcast.climbing.trials import Trials
from floorcast.model_store.bidders import Evidence
from floorcast.model_store.climb import CLEAR_NOTCH, Climb
from floorcast.settings import Settings

# A log this long is a baseline to hold cells out against, even if nothing retrains on a schedule.
BASELINE_DAYS = 4.5
# A job that runs once a week must not miss the end of a round by minutes.
EARLY_DAYS = 0.5
# The share of what the brake took away that each round gives back.
RECOVERY = 0.05


class ImmediateView(Protocol):
    """What random floors have shown of the bidders: what they do at once."""

    @property
    def responses(self) -> Mapping[str, Evidence]: ...

    def homes(self, climb: Climb, trials: Trials) -> Floats:
        """[cells, parts]: the mean multiple that it would choose within this climb's limits."""


def is_due(climb: Climb | None, now: float) -> bool:
    """Whether a log that reaches `now` ends the climb's round, or starts its first."""
    if climb is None:
        return True
    return not now - climb.round.began < (climb.round.days - EARLY_DAYS) * DAY_SECONDS


def advance(
    last: Climb | None,
    trials: Trials,
    auction: Auction,
    settings: Settings,
    network: ImmediateView,
    scheduled: bool,
) -> Climb | None:
    """None if no row has a current floor to start from.

    Steps are held only where somebody will come back to read them: if training is `scheduled`, or
    the log shows that an earlier model has been setting floors.
    """
    rows = trials.rows
    if not rows["current_floor"].count():
        return last
    climb = grown(last or first_climb(rows, settings), rows, auction is Auction.FIRST)
    running = scheduled or bool(last and (rows["arm"] == "model").any())
    running &= rows["time"].count() > 0
    return _Advance(climb, trials, auction, settings, network, running).next_climb()


@dataclass(frozen=True)
class _Advance:
    start: Climb
    trials: Trials
    auction: Auction
    settings: Settings
    network: ImmediateView
    running: bool

    def next_climb(self) -> Climb:
        climb, rows, allowed = self.start, self.trials.rows, self.settings.experiment.budget
        first, now = rows.select(pl.min("time"), now=pl.max("time")).fill_null(0).row(0)
        if (
            self.running or now - first >= BASELINE_DAYS * DAY_SECONDS
        ) and not climb.cells.held_out.any():
            held_out = deal_held_out(self._revenue, self._rng)
            climb = climb._replace(cells=climb.cells._replace(held_out=held_out))
        due = self.running and is_due(climb, now)
        if self.auction is Auction.FIRST:
            climb = self._with_findings(climb, widen=due or not self.running)
            if due:
                climb = self._with_round_ended(climb, now)
            climb = self._with_choosers(climb, anew=due or not self.running)
            sizes, cost = budget.affordable_steps(climb, allowed)
            allowed -= cost * self.running
            if due:
                climb = self._with_round_begun(climb, sizes)
        share = budget.affordable_share(rows, allowed)
        if self.running and self._has_no_use_for_random_floors(climb):
            share = min(share, budget.RESTING_SHARE)
        latest = climb.round._replace(explore_share=np.array(share))
        if due:
            latest = latest._replace(number=np.array(latest.number + 1), began=np.array(float(now)))
            kept = climb.cells.kept + RECOVERY * (1 - climb.cells.kept)
            climb = climb._replace(cells=climb.cells._replace(kept=kept))
        return climb._replace(round=latest)

    @cached_property
    def _cells(self) -> Indices:
        return cells_of(self.trials.rows, self.start.cells)

    @cached_property
    def _currents(self) -> Floats:
        return mean_by(self._cells, self.trials.rows["current_floor"].to_numpy(), self.start.cells)

    @cached_property
    def _revenue(self) -> Floats:
        """That of each cell which can be held out or take a step. The others have 0."""
        revenue = np.bincount(self._cells, self.trials.rows["earned"], len(self._currents))
        return np.asarray(revenue * (self.start.cells.levels > 0) * ~np.isnan(self._currents))

    @cached_property
    def _rng(self) -> np.random.Generator:
        seed = f"{self.settings.experiment.salt} {self.start.round.number}"
        return np.random.default_rng(list(hashlib.sha256(seed.encode()).digest()))

    def _with_findings(self, climb: Climb, widen: bool) -> Climb:
        """Floors may `widen` their range only once a round, so that bidders have time to answer."""
        parts, floors, explored = climb.parts, climb.floors, self.trials.explored
        found = pl.DataFrame({"bidder": parts.names})
        for each in (notches_in(explored), pacing_in(self.trials.rows)):
            found = found.join(each, "bidder", "left", maintain_order="left")
        notches, depths, pacing = found.drop("bidder").to_numpy().T
        clearest = notches > np.fmax(parts.notches, CLEAR_NOTCH)
        parts = parts._replace(
            responses=np.where(
                self._responses != Evidence.TOO_LITTLE, self._responses, parts.responses
            ),
            notches=np.fmax(parts.notches, notches),
            notch_depths=np.where(clearest, depths, parts.notch_depths),
            pacing_scores=np.where(np.isnan(pacing), parts.pacing_scores, pacing),
        )
        if widen:
            lowest, highest = tried_multiples(explored, cells_of(explored, climb.cells), climb)
            floors = floors._replace(
                lowest=np.minimum(floors.lowest, lowest),
                highest=np.maximum(floors.highest, highest),
            )
        return climb._replace(parts=parts, floors=floors)

    def _with_round_ended(self, climb: Climb, now: float) -> Climb:
        rows = self.trials.rows
        # Before the first round, every floor that was not drawn at random was held.
        begun = not np.isnan(climb.round.began)
        own = (
            rows["arm"].eq_missing("model") if begun else rows["arm"].ne_missing("explore")
        ).to_numpy()
        kinds = (
            RESPONDS * (climb.parts.responses == Evidence.RESPONDS)
            | REMEMBERS * climb.parts.remembers()
        )
        # The single floor is like no bidder, and what it earns at once may rise with it.
        kinds[0] |= ALONE | RESPONDS
        return EndedRound(climb, rows.filter(own), self._cells[own], self._currents, now).learned(
            kinds
        )

    def _with_choosers(self, climb: Climb, anew: bool) -> Climb:
        """Says whose floors the network chooses. Within a round, it gains no further part."""
        parts, floors, remembers = climb.parts, climb.floors, climb.parts.remembers()
        judged = self._responses != Evidence.TOO_LITTLE
        judged[0] = True
        forgotten = ~judged & (parts.responses != Evidence.TOO_LITTLE)
        modelled = ~remembers & ~parts.overruled & judged if self.running else ~forgotten
        modelled &= parts.modelled | anew
        floors = floors._replace(
            lowest=np.where(remembers, floors.homes, np.minimum(floors.lowest, floors.homes)),
            highest=np.maximum(floors.highest, floors.homes),
        )
        climb = climb._replace(parts=parts._replace(modelled=modelled), floors=floors)
        # The network's floors become the homes, so that they outlast the rows that it learned from.
        homes = self.network.homes(climb, self.trials)
        homes = np.where(modelled & ~remembers & ~np.isnan(homes), homes, floors.homes)
        # A bidder that an earlier network saw ignore floors still gets the lowest that was tried.
        ignores = forgotten & ~remembers & (parts.responses == Evidence.IGNORES)
        homes = np.where(ignores & anew, floors.lowest, homes)
        return climb._replace(floors=floors._replace(homes=homes))

    def _with_round_begun(self, climb: Climb, sizes: Floats) -> Climb:
        rows, weights = self.trials.rows, self._revenue * ~climb.cells.held_out
        climb = with_steps(climb, sizes, weights, self._currents, self._rng)
        own = ~rows["arm"].is_in(["model", "explore"]).fill_null(False).to_numpy()
        losses = budget.expected_losses(climb, rows.filter(own), self._cells[own], self._currents)
        return climb._replace(cells=climb.cells._replace(expected_losses=losses))

    def _has_no_use_for_random_floors(self, climb: Climb) -> bool:
        settled = (
            climb.parts.remembers()
            | climb.parts.overruled
            | (climb.parts.responses == Evidence.IGNORES)
        )
        return bool(settled[1:].all() if len(settled) > 1 else settled[0])

    @cached_property
    def _responses(self) -> Indices:
        """What this network has seen of each part."""
        found = self.network.responses
        return np.array([found.get(name, Evidence.TOO_LITTLE) for name in self.start.parts.names])
