"""Walks floors back towards the publisher's own, where the held-out cells show that they lose."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from floorcast.analysis.brake.expected import ExpectedLoss
from floorcast.analysis.settled.gain import Comparison
from floorcast.analysis.settled.verdict import Evidence
from floorcast.arrays import Flags
from floorcast.auction import Auction
from floorcast.climbing.cells import cells_of
from floorcast.climbing.growth import SHORTEST_HOLD
from floorcast.model_store.climb import Climb
from floorcast.model_store.pause import SITE_COLUMNS, Site
from floorcast.settings import Settings
from floorcast.store.columns import HOUR_SECONDS
from floorcast.store.completeness import DAY_HOURS

# The test is on this many of the latest days. It needs the second number, and after a walk back it
# first gives bidders the third.
JUDGED_DAYS, FEWEST_DAYS, SETTLING_DAYS = 14, 5, 4
# Tests that overlap so much raise false alarms about as often as this many separate ones a month.
LOOKS = 4
# Each time, floors keep this share of their distance from the current ones. Below the second, the
# model is paused instead.
KEPT, LEAST_KEPT = 1 / 3, 0.1
# A raise costs much for a day or two, which is about this share of that cost over all the days.
LASTING_SHARE = 0.1
# Only the largest sites are judged by themselves.
MOST_SITES = 30


@dataclass(frozen=True)
class SettledLoss:
    # None for all the traffic.
    site: Site | None
    change: float
    # The climb's cells that it concerns.
    cells: Flags

    def __str__(self) -> str:
        return (
            f"once bidders had settled, it earned {-self.change:.1%} less than the held-out cells"
        )


def settled_losses(
    evidence: Evidence,
    climb: Climb,
    auction: Auction,
    expected: ExpectedLoss,
    settings: Settings,
    since: float,
) -> list[SettledLoss]:
    """One for all the traffic, or one for each site if only those lose.

    `since` is the time of the last resume.
    """
    acted = np.nanmax([climb.round.walked_back, since, 0]) // HOUR_SECONDS
    first = max(evidence.first_hour(JUDGED_DAYS), int(acted) + SETTLING_DAYS * DAY_HOURS)
    if evidence.last + 1 - first < FEWEST_DAYS * DAY_HOURS or evidence.baseline.is_empty():
        return []
    comparison, tail = evidence.since(first), settings.uplift.false_alarm_rate / LOOKS

    def loss(site: Site | None, tail: float) -> SettledLoss | None:
        within = pl.col(site.column) == site.value if site else None
        gain = comparison.gain(tail, within)
        # Exploring is meant to cost something, and so is a raise until bidders have learned it.
        allowed = settings.experiment.budget + LASTING_SHARE * expected.of(site)
        if gain and gain.uplift.high < 0 and gain.uplift.value < -allowed:
            return SettledLoss(site, gain.uplift.value, _cells_within(comparison, climb, within))
        return None

    sites = _largest_sites(comparison.after, auction)
    losing = [found for site in sites if (found := loss(site, tail / len(sites)))]
    if overall := loss(None, tail):
        named = [
            pl.col(each.site.column).eq_missing(each.site.value) for each in losing if each.site
        ]
        rest = comparison.gain(tail, ~pl.any_horizontal(named)) if named else None
        if not (rest and rest.uplift.value > overall.change / 2):
            return [overall]
    return losing


def walked_back(climb: Climb, cells: Flags, now: float) -> Climb:
    """Rounds get longer too, since a loss that the steps missed points to slow learners."""
    kept, time = np.where(cells, KEPT, 1) * climb.cells.kept, np.array(now)
    latest = climb.round._replace(walked_back=time, days=np.array(2 * SHORTEST_HOLD))
    if not np.isnan(latest.began):
        latest = latest._replace(began=time)
    return climb._replace(cells=climb.cells._replace(kept=kept), round=latest)


def can_walk_back(climb: Climb, cells: Flags) -> bool:
    return bool(KEPT * climb.cells.kept[cells].max(initial=0) >= LEAST_KEPT)


def _largest_sites(places: pl.DataFrame, auction: Auction) -> list[Site]:
    sites = []
    for column in SITE_COLUMNS:
        sizes = places.drop_nulls(column).group_by(column).agg(pl.sum("capped"))
        if sizes.height > 1:
            largest = sizes.sort("capped", column, descending=True)[column].head(MOST_SITES)
            sites += [Site(auction, column, value) for value in largest]
    return sites


def _cells_within(comparison: Comparison, climb: Climb, within: pl.Expr | None) -> Flags:
    """Those whose traffic lies mostly within a part of all the traffic."""
    places, count = comparison.after, len(climb.cells.kept)
    if within is None:
        return np.ones(count, bool)
    inside = places.select(pl.col("requests") * (within.fill_null(False) - 0.5)).to_series()
    return np.bincount(cells_of(places, climb.cells), inside, count) > 0
