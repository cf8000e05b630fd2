"""Each arm of an experiment against control."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import polars as pl
from scipy import special

from floorcast.errors import FloorcastError
from floorcast.experiments.contrast import contrast
from floorcast.experiments.intervals import Change, relative_change
from floorcast.experiments.unit_totals import CONTROL, EXPLORE, TOTALS
from floorcast.settings import Settings

Verdict = Literal["wins", "loses", "undecided"]

SHARE_ALARM = 0.001
# An effect is found four times in five once it is this many half-widths of a 95% interval.
HALF_WIDTHS_NEEDED = 2.80 / 1.96


@dataclass(frozen=True)
class Totals:
    requests: int
    units: int
    # Prices are CPM, so this is per thousand requests.
    revenue_per_request: float
    fill_rate: float


@dataclass(frozen=True)
class ArmComparison:
    revenue: Change
    fill: Change
    verdict: Verdict
    more_requests: int | None
    stages: int


@dataclass(frozen=True)
class ShareCheck:
    expected: dict[str, float]
    observed: dict[str, float]
    p_value: float

    @property
    def passed(self) -> bool:
        return self.p_value >= SHARE_ALARM


@dataclass(frozen=True)
class Uplift:
    currency: str
    totals: dict[str, Totals]
    arms: dict[str, ArmComparison]
    shares: ShareCheck
    wins_alone: bool
    # The same for each kind of auction, if the log holds both.
    auctions: dict[str, "Uplift"]

    def as_json(self) -> dict[str, Any]:
        arms = {
            name: {
                "uplift": arm.revenue.estimate,
                "low": arm.revenue.low,
                "high": arm.revenue.high,
                "verdict": arm.verdict,
                "more_requests": arm.more_requests,
                **asdict(self.totals[name]),
                "fill_change": asdict(arm.fill),
                "stages": arm.stages,
            }
            for name, arm in self.arms.items()
        }
        return {
            "arms": arms,
            "control": asdict(self.totals[CONTROL]),
            "currency": self.currency,
            "shares": asdict(self.shares) | {"passed": self.shares.passed},
            "wins_alone": self.wins_alone,
            "auctions": {name: part.as_json() for name, part in self.auctions.items()},
        }


def measure_uplift(unit_totals: pl.DataFrame, settings: Settings) -> Uplift:
    if not _is_experiment(unit_totals):
        names = ", ".join(map(repr, sorted(unit_totals["arm"].unique())))
        raise FloorcastError(f"uplift needs an arm named control and another; the log has {names}")
    totals, wins_alone = (
        _totals(unit_totals),
        unit_totals["sold"].sum() == unit_totals["requests"].sum(),
    )
    arms = {
        name: _compare(unit_totals, name, settings.uplift.smallest_effect, wins_alone)
        for name in totals
        if name != CONTROL
    }
    units, asked = {name: arm.units for name, arm in totals.items()}, settings.experiment.shares()
    checks = (check_shares(units, each) for each in (asked, _as_prebid_deals(asked)))
    shares = max(checks, key=lambda check: check.p_value)
    auctions = {}
    if len(kinds := unit_totals["auction"].unique().drop_nulls().sort()) > 1:
        for kind in kinds:
            if _is_experiment(part := unit_totals.filter(auction=kind)):
                auctions[kind] = measure_uplift(part, settings)
    return Uplift(settings.currency, totals, arms, shares, wins_alone, auctions)


def check_shares(units: Mapping[str, int], shares: Mapping[str, float]) -> ShareCheck:
    """Pearson's test on units, since requests come in clumps and would raise false alarms."""
    names = [*units, *(name for name in shares if shares[name] > 1e-9 and name not in units)]
    count = sum(units.values())
    expected = {name: shares.get(name, 0.0) for name in names}
    observed = {name: units.get(name, 0) / count for name in names}
    if not all(expected.values()):
        return ShareCheck(expected, observed, 0.0)
    score = count * sum((observed[name] - expected[name]) ** 2 / expected[name] for name in names)
    return ShareCheck(expected, observed, float(special.chdtrc(len(names) - 1, score)))


def _as_prebid_deals(shares: Mapping[str, float]) -> dict[str, float]:
    """Prebid picks a group first, and then holds out the control share of every group."""
    lost = shares[EXPLORE] * shares[CONTROL]
    return {**shares, EXPLORE: shares[EXPLORE] - lost, "model": shares["model"] + lost}


def _is_experiment(unit_totals: pl.DataFrame) -> bool:
    return unit_totals["arm"].n_unique() > 1 and (unit_totals["arm"] == CONTROL).any()


def _totals(unit_totals: pl.DataFrame) -> dict[str, Totals]:
    sums = unit_totals.group_by("arm").agg(pl.col("unit").n_unique(), pl.col(TOTALS).sum())
    place = {CONTROL: -2, "model": -1, EXPLORE: 1}
    in_order = sorted(sums.rows(), key=lambda row: (place.get(row[0], 0), row[0]))
    return {
        name: Totals(requests, units, revenue / requests, sold / requests)
        for name, units, requests, sold, revenue in in_order
    }


def _compare(
    unit_totals: pl.DataFrame, arm: str, smallest: float, wins_alone: bool
) -> ArmComparison:
    sides = contrast(unit_totals, [arm])
    revenue, fill = relative_change(sides, "revenue"), relative_change(sides, "sold")
    estimate, low, high = revenue.estimate, revenue.low, revenue.high
    verdict: Verdict = "undecided"
    more_requests = None
    # Without the unsold rows, a higher floor always seems to earn more.
    if estimate is not None and low is not None and not wins_alone:
        if low > 0:
            verdict, more_requests = "wins", 0
        elif high is not None and high < 0:
            verdict, more_requests = "loses", 0
        elif high is not None:
            growth = (HALF_WIDTHS_NEEDED * (high - low) / 2 / max(abs(estimate), smallest)) ** 2
            more_requests = math.ceil(int(unit_totals["requests"].sum()) * max(growth - 1, 0))
    return ArmComparison(revenue, fill, verdict, more_requests, sides.stages)
