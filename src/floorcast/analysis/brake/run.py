"""One run of the brake for one auction: test it, stop what loses, and say if it could not see."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from floorcast.analysis.brake.expected import ExpectedLoss
from floorcast.analysis.brake.rule import FEWEST_UNITS, RevenueLoss, clearest_loss
from floorcast.analysis.brake.sites import SiteTotals
from floorcast.analysis.brake.walk_back import can_walk_back, settled_losses, walked_back
from floorcast.analysis.settled.holdout import CellHours
from floorcast.analysis.settled.verdict import Evidence
from floorcast.analysis.uplift.totals import ArmRows, named_arms
from floorcast.auction import Auction
from floorcast.errors import ModelError
from floorcast.model_store.baseline import keep_baseline, read_baseline
from floorcast.model_store.model import Model, load_latest, publish_with_climb
from floorcast.model_store.pause import Brake, Site, pause, pause_sites, read_brake
from floorcast.settings import Settings
from floorcast.store.columns import HOUR_SECONDS, hour_of
from floorcast.store.completeness import NOT_REPORTED, STILL_ARRIVING

# The brake is blind if it lacks most of the impressions of this many of the latest hours.
RECENT_HOURS = 3


@dataclass(frozen=True)
class Standing:
    brake: Brake
    blind: bool = False
    # Why floors were walked back in this run, if they were.
    walked_back: tuple[str, ...] = ()


@dataclass(frozen=True)
class BrakeRun:
    """`totals` were cut for the state `before`. Rows that name no auction count for both."""

    auction: Auction
    arm_rows: ArmRows
    totals: pl.DataFrame
    before: Brake
    models_dir: Path
    settings: Settings

    def apply(self) -> Standing:
        own = pl.col("auction").fill_null(self.auction) == self.auction
        rows = self.totals.filter(own, "testable")
        if self.before.since:
            rows = rows.filter(pl.col("period") >= self.before.since)
        loss, walks = None, tuple[str, ...]()
        if not self.before.paused and rows.height:
            loss = self._loss(rows, self._expected.of())
            stops, walks = self._immediate_losses(loss), ()
            if None not in stops:
                settled, walks = self._walk_back()
                stops |= settled
            self._pause(stops)
        stored = read_brake(self.models_dir, self.auction)
        if stored.paused:
            return Standing(stored)
        reason = "it is not clearly losing to control"
        if cause := _blindness(self.arm_rows.store.hours.filter(own), rows):
            reason = f"the brake CANNOT SEE whether it is losing, because {cause}"
        elif not loss:
            reason = "there is too little new traffic to test"
        return Standing(replace(stored, reason=reason), bool(cause), walks)

    @cached_property
    def evidence(self) -> Evidence | None:
        """Of the held-out cells. Their baseline is kept, since it soon leaves the brake's view."""
        kept = read_baseline(self.models_dir, self.auction)
        found = Evidence.of(self._hours, kept)
        if found and found.baseline is not kept and found.baseline.height:
            keep_baseline(self.models_dir, self.auction, found.baseline)
        return found

    @cached_property
    def _hours(self) -> CellHours:
        return CellHours(self.arm_rows.store, self.auction)

    @cached_property
    def _live(self) -> Model | None:
        with suppress(ModelError):
            return load_latest(self.models_dir, self.auction, self.settings)
        return None

    @cached_property
    def _expected(self) -> ExpectedLoss:
        return ExpectedLoss(
            self._live.climb if self._live else None, self._hours, self.settings.experiment.budget
        )

    def _loss(self, totals: pl.DataFrame, expected: float, among: int = 1) -> RevenueLoss | None:
        rate = self.settings.uplift.false_alarm_rate / among
        return clearest_loss(totals, rate, named_arms(self.settings), expected)

    def _immediate_losses(self, overall: RevenueLoss | None) -> dict[Site | None, str]:
        """Why each site must be paused. The key None stands for the whole auction."""
        totals = SiteTotals(self.arm_rows, self.auction, self.before.since)
        suspects, count = totals.suspects()
        found: dict[Site | None, str] = {}
        for site in (each for each in suspects if each not in self.before.sites):
            if (
                loss := self._loss(totals.of([site]), self._expected.of(site), count)
            ) and loss.margin >= 0:
                found[site] = str(loss)
        if overall and overall.margin >= 0:
            # If the rest of the traffic does not share the loss, the sites that have it are enough.
            sites = [*self.before.sites, *filter(None, found)]
            rest = (
                self._loss(totals.of(sites, inside=False), self._expected.of()) if sites else None
            )
            if (
                overall.exploring
                or not rest
                or rest.margin >= 0
                or rest.change < overall.change / 2
            ):
                return {None: str(overall)}
        return found

    def _walk_back(self) -> tuple[dict[Site | None, str], tuple[str, ...]]:
        """What must be paused because it cannot go further back, and what was walked back."""
        live, evidence = self._live, self.evidence
        if not (live and live.climb and evidence):
            return {}, ()
        since = self.before.since.timestamp() if self.before.since else np.nan
        losses = settled_losses(
            evidence, live.climb, self.auction, self._expected, self.settings, since
        )
        losses = [each for each in losses if each.site not in self.before.sites]
        # Gateways would pass over a new version while an old one is pinned.
        pinned = self.auction.value in self.settings.pin
        walks = [each for each in losses if not pinned and can_walk_back(live.climb, each.cells)]
        if walks:
            cells = np.logical_or.reduce([each.cells for each in walks])
            publish_with_climb(
                live, walked_back(live.climb, cells, (evidence.last + 1.0) * HOUR_SECONDS)
            )
        walked = {each.site for each in walks}
        stops = {each.site: str(each) for each in losses if each.site not in walked}
        return stops, tuple(f"for {each.site or 'all traffic'}: {each}" for each in walks)

    def _pause(self, stops: dict[Site | None, str]) -> None:
        # Someone may have resumed it while the logs were being read.
        if not stops or read_brake(self.models_dir, self.auction) != self.before:
            return
        if None in stops:
            pause(self.models_dir, self.auction, stops[None])
        else:
            pause_sites(
                self.models_dir, self.auction, self.before, {k: v for k, v in stops.items() if k}
            )


def _blindness(hours: pl.DataFrame, totals: pl.DataFrame) -> str | None:
    """Why a loss in the latest hours could go unnoticed. Reports that are on their way do not."""
    if (requests := totals["requests"].sum()) >= FEWEST_UNITS and totals["sold"].sum() == requests:
        return "every row is a sale. Report the unsold impressions too"
    hour, reason = pl.col("_hour"), pl.col("revenue")
    hours = hours.filter(hour <= hour_of(datetime.now(UTC)))
    hours = hours.filter(~((hour == hour.max()) & reason.eq_missing(NOT_REPORTED)))
    hours = hours.with_columns(size=pl.max_horizontal("priced", "reported"))
    # An hour that waits for its reports neither shows nor hides anything yet.
    recent = hours.filter(reason.ne_missing(STILL_ARRIVING)).filter(
        hour > hour.max() - RECENT_HOURS
    )
    unseen = recent.filter(reason.is_not_null())
    if unseen["size"].sum() <= max(float(recent["size"].sum()) / 2, FEWEST_UNITS):
        return None
    return (
        f"in the latest hours {unseen.sort('size')['revenue'][-1]}. Report every impression that "
        "is priced, and set dry_run on calls that will not be reported, such as a monitor's"
    )
