"""Each arm of an experiment against control."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import polars as pl
from scipy import special

from floorcast.errors import FloorcastError
from floorcast.experiments import history
from floorcast.experiments.contrast import contrast
from floorcast.experiments.experiment import Experiment
from floorcast.experiments.intervals import Change, relative_change
from floorcast.experiments.unit_totals import CONTROL, EXPLORE, TOTALS
from floorcast.logs.skipped import place
from floorcast.settings import Settings

Verdict = Literal["wins", "loses", "undecided"]

SHARE_ALARM = 0.001
# An effect is found four times in five once it is this many half-widths of a 95% interval.
HALF_WIDTHS_NEEDED = 2.80 / 1.96
# Rows dominate when what they earn above the cap is this share of the rest of their arm's revenue:
# one row alone, or each of several that reach it together.
DOMINANT, DOMINANT_TOGETHER = 0.05, 0.005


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
    # With each row held to a cap. A verdict must hold for this too.
    capped: Change


@dataclass(frozen=True)
class DominantRow:
    place: str
    arm: str
    revenue: float
    share_of_arm: float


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
    # Whether the hours that can be used hold no experiment, so that nothing is compared.
    withheld: bool = False
    dominant_rows: tuple[DominantRow, ...] = ()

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
                "capped": asdict(arm.capped),
            }
            for name, arm in self.arms.items()
        }
        return {
            "arms": arms,
            "control": asdict(self.totals[CONTROL]),
            "currency": self.currency,
            "shares": asdict(self.shares) | {"passed": self.shares.passed},
            "wins_alone": self.wins_alone,
            "dominant_rows": [asdict(row) for row in self.dominant_rows],
            "auctions": {name: part.as_json() for name, part in self.auctions.items()},
        }


def measure_experiment(experiment: Experiment, settings: Settings) -> Uplift:
    """From the hours that can be used."""
    if not is_experiment(usable := experiment.usable()):
        return measure_uplift(experiment.totals, settings, experiment.sampled_units, withheld=True)
    uplift = measure_uplift(usable, settings, experiment.sampled_units)
    return replace(uplift, dominant_rows=_dominant_rows(experiment, usable))


def measure_uplift(
    unit_totals: pl.DataFrame,
    settings: Settings,
    sampled_units: pl.DataFrame | None = None,
    withheld: bool = False,
) -> Uplift:
    if not is_experiment(unit_totals):
        names = ", ".join(map(repr, sorted(unit_totals["arm"].unique())))
        raise FloorcastError(f"uplift needs an arm named control and another; the log has {names}")
    units, scale = _units(unit_totals, sampled_units)
    totals = _totals(unit_totals, {name: round(scale * count) for name, count in units.items()})
    wins_alone = unit_totals["sold"].sum() == unit_totals["requests"].sum()
    arms = {
        name: ArmComparison(Change(), Change(), "undecided", None, 1, Change())
        if withheld
        else _compare(unit_totals, name, settings.uplift.smallest_effect, wins_alone)
        for name in totals
        if name != CONTROL
    }
    units, asked = {name: units.get(name, 0) for name in totals}, settings.experiment.shares()
    checks = (check_shares(units, each) for each in (asked, _as_prebid_deals(asked)))
    shares = max(checks, key=lambda check: check.p_value)
    auctions = {}
    if len(kinds := unit_totals["auction"].unique().drop_nulls().sort()) > 1:
        for kind in kinds:
            if is_experiment(part := unit_totals.filter(auction=kind)):
                auctions[kind] = measure_uplift(part, settings, sampled_units, withheld)
    return Uplift(settings.currency, totals, arms, shares, wins_alone, auctions, withheld)


def check_shares(units: Mapping[str, int], shares: Mapping[str, float]) -> ShareCheck:
    """Pearson's test on units, since requests come in clumps and would raise false alarms."""
    names = [*units, *(name for name in shares if shares[name] > 1e-9 and name not in units)]
    count = max(sum(units.values()), 1)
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


def is_experiment(unit_totals: pl.DataFrame) -> bool:
    return unit_totals["arm"].n_unique() > 1 and (unit_totals["arm"] == CONTROL).any()


def _units(totals: pl.DataFrame, sampled: pl.DataFrame | None) -> tuple[dict[str, int], float]:
    """How many units of each arm have been counted, and how many each of them stands for."""
    scale = 1.0
    if sampled is not None:
        if sampled.height == history.SAMPLED_UNITS:
            scale = 2.0**64 / sampled.select(pl.max("unit")).item()
        totals = sampled.join(totals, "auction", "semi", nulls_equal=True)
    return dict(totals.group_by("arm").agg(pl.n_unique("unit")).iter_rows()), scale


def _totals(unit_totals: pl.DataFrame, units: Mapping[str, int]) -> dict[str, Totals]:
    sums = unit_totals.group_by("arm").agg(pl.col(TOTALS).sum())
    order = {CONTROL: -2, "model": -1, EXPLORE: 1}
    in_order = sorted(sums.rows(), key=lambda row: (order.get(row[0], 0), row[0]))
    return {
        name: Totals(
            requests, units.get(name, 0), revenue / max(requests, 1), sold / max(requests, 1)
        )
        for name, requests, sold, revenue, _ in in_order
    }


def _dominant_rows(experiment: Experiment, usable: pl.DataFrame) -> tuple[DominantRow, ...]:
    rows = experiment.large_sales.largest
    rows = rows.filter(~experiment.held.holds(rows, "timestamp")).join(
        usable.group_by(pl.col("arm").cast(pl.String)).agg(
            pl.sum("capped"), whole=pl.sum("revenue")
        ),
        "arm",
    )
    excess = (pl.col("revenue") - experiment.large_sales.cap) / pl.col("capped")
    rows = rows.filter(excess > DOMINANT_TOGETHER).filter(excess.sum().over("arm") > DOMINANT)
    found = rows.sort("revenue", descending=True).select("place", "line", "arm", "revenue", "whole")
    return tuple(
        DominantRow(place(Path(file), line), arm, earned, earned / whole)
        for file, line, arm, earned, whole in found.iter_rows()
    )


def _compare(
    unit_totals: pl.DataFrame, arm: str, smallest: float, wins_alone: bool
) -> ArmComparison:
    sides = contrast(unit_totals, [arm])
    revenue, fill = relative_change(sides, "revenue"), relative_change(sides, "sold")
    capped = relative_change(sides, "capped")
    estimate, low, high = revenue.estimate, revenue.low, revenue.high
    verdict: Verdict = "undecided"
    more_requests = None
    # Without the unsold rows, a higher floor always seems to earn more.
    if estimate is not None and low is not None and not wins_alone:
        if _verdict(revenue) != "undecided":
            if _verdict(capped) == _verdict(revenue):
                verdict, more_requests = _verdict(revenue), 0
        elif high is not None:
            growth = (HALF_WIDTHS_NEEDED * (high - low) / 2 / max(abs(estimate), smallest)) ** 2
            more_requests = math.ceil(int(unit_totals["requests"].sum()) * max(growth - 1, 0))
    return ArmComparison(revenue, fill, verdict, more_requests, sides.stages, capped)


def _verdict(change: Change) -> Verdict:
    if change.low is not None and change.low > 0:
        return "wins"
    return "loses" if change.high is not None and change.high < 0 else "undecided"
