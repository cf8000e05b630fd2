"""The verdict on the settled gain, or what it still takes to give one."""

import math
from collections.abc import Collection
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from floorcast.analysis.settled.gain import FEWEST_CELLS, Comparison, Gain
from floorcast.analysis.settled.holdout import CellHours, Holdout
from floorcast.analysis.uplift.comparison import RevenueGain, verdict_of
from floorcast.analysis.uplift.intervals import TAIL
from floorcast.auction import Auction
from floorcast.estimate import Estimate
from floorcast.measurement.pacing import pacing_scores
from floorcast.model_store.baseline import read_baseline
from floorcast.store.completeness import DAY_HOURS
from floorcast.store.store import Store

# The verdict is on this many of the latest days. Bidders get the second number of days to settle,
# and it takes the third after those.
JUDGED_DAYS, SETTLING_DAYS, FEWEST_DAYS = 28, 7, 7


@dataclass(frozen=True)
class Settled:
    cells: int
    held_out: int
    # How many days the figures are for.
    days: float
    gain: Gain = field(default_factory=lambda: Gain(Estimate(), math.nan))
    # What a verdict takes, if the log cannot give one.
    needs: str | None = None

    @property
    def figures(self) -> RevenueGain:
        return RevenueGain(self.gain.uplift, self.gain.money, verdict_of(self.gain.uplift))

    def as_json(self) -> dict[str, Any]:
        own = {name: each for name, each in asdict(self).items() if name != "gain"}
        return self.figures.as_json() | own | {"moved": self.gain.moved, "paced": self.gain.paced}


@dataclass(frozen=True)
class Evidence:
    """`baseline` is as `CellHours.baseline` gives it."""

    hours: CellHours
    holdout: Holdout
    baseline: pl.DataFrame
    last: int

    @classmethod
    def of(cls, hours: CellHours, kept: pl.DataFrame | None = None) -> Evidence | None:
        """`kept` is the baseline that an earlier run found, in logs that may since have gone."""
        if hours.last is None or not (holdout := hours.holdout()):
            return None
        baseline = hours.baseline(holdout)
        if kept is not None and kept["requests"].sum() > baseline["requests"].sum():
            holdout, baseline = Holdout(holdout.fields, holdout.cells, kept["start"][0]), kept
        return cls(hours, holdout, baseline, hours.last)

    def first_hour(self, days: float) -> int:
        """Of the latest `days`, less any in which bidders were still settling."""
        return max(
            self.last + 1 - round(days * DAY_HOURS), self.holdout.start + SETTLING_DAYS * DAY_HOURS
        )

    def since(self, first: int) -> Comparison:
        after, pacing = self.hours.sums(first, self.last), pacing_scores(self.hours.daily_spend())
        return Comparison(self.holdout, self.baseline, after, pacing)


def auctions_in(store: Store) -> list[Auction]:
    """A log that names no auction is taken as one, so that its money counts once."""
    return [Auction(each) for each in store.counts["auction"].drop_nulls().unique().sort()] or [
        Auction.FIRST
    ]


def settled_verdicts(store: Store, models_dir: Path | None = None) -> dict[Auction, Settled]:
    """For each auction that has held-out cells."""
    found = {}
    for auction in auctions_in(store):
        kept = read_baseline(models_dir, auction) if models_dir else None
        if evidence := Evidence.of(CellHours(store, auction), kept):
            found[auction] = settled_verdict(evidence)
    return found


def together(parts: Collection[Settled]) -> Settled:
    """Of several auctions. Their errors may go the same way, so the ends of the intervals add."""
    if lacking := [each for each in parts if each.needs]:
        return lacking[0]
    gains = [each.gain for each in parts]
    money = Estimate(*np.sum([astuple(each.money) for each in gains], axis=0).tolist())
    return Settled(
        sum(each.cells for each in parts),
        sum(each.held_out for each in parts),
        max(each.days for each in parts),
        Gain(
            money,
            sum(each.earned for each in gains),
            sum(each.moved for each in gains),
            sorted({name for each in gains for name in each.paced}),
        ),
    )


def settled_verdict(evidence: Evidence) -> Settled:
    first = evidence.first_hour(JUDGED_DAYS)
    days = (evidence.last + 1 - first) / DAY_HOURS
    comparison = evidence.since(min(first, evidence.last + 1 - DAY_HOURS))
    counts = comparison.cells.height, comparison.held_out, max(days, 0)
    if evidence.baseline.is_empty():
        needs = (
            "the days before the floors first moved. Add their logs, or give --models once the "
            "brake has run"
        )
    elif not comparison.has_enough_cells:
        needs = (
            f"{FEWEST_CELLS} held-out cells and {FEWEST_CELLS} others that had traffic both before "
            f"the start and now, and there are {counts[1]} and {counts[0] - counts[1]}"
        )
    elif days < FEWEST_DAYS - 0.5:
        left = math.ceil(FEWEST_DAYS - days)
        needs = (
            f"{left} more day{'s' * (left > 1)}: a week for bidders to settle, and then a week "
            "to compare"
        )
    else:
        gain = comparison.gain(TAIL)
        assert gain  # There are enough cells.
        return Settled(*counts, gain)
    return Settled(*counts, needs=needs)
