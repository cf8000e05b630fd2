"""One arm against control: the uplift, what it comes to in money, and the verdict."""

import math
from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any, Literal

import polars as pl

from floorcast.analysis.impressions import CONTROL
from floorcast.analysis.money import IMPRESSIONS_A_PRICE, above_control
from floorcast.analysis.uplift.contrast import Contrast, contrast
from floorcast.analysis.uplift.intervals import TAIL, relative_change, widened
from floorcast.estimate import Estimate, is_known

Verdict = Literal["wins", "loses", "undecided"]

# An effect is found four times in five once it is this many half-widths of a 95% interval.
HALF_WIDTHS_NEEDED = 2.80 / 1.96


@dataclass(frozen=True)
class Method:
    # What revenue is divided by: `expected` adjusts for covariates, and `requests` does not.
    per: str = "requests"
    # Without the unsold rows, a higher floor always seems to earn more.
    wins_alone: bool = False
    # The chance of missing the truth on each side.
    tail: float = TAIL
    # The stages of the whole experiment, for a part of it.
    stages: pl.DataFrame | None = None


@dataclass(frozen=True)
class RevenueGain:
    revenue: Estimate
    money: Estimate
    verdict: Verdict

    def as_json(self) -> dict[str, Any]:
        return {
            "uplift": self.revenue.value,
            "low": self.revenue.low,
            "high": self.revenue.high,
            "verdict": self.verdict,
            "money": asdict(self.money),
        }


NO_GAIN = RevenueGain(Estimate(), Estimate(), "undecided")


@dataclass(frozen=True)
class ArmComparison(RevenueGain):
    fill: Estimate
    # As a share of requests.
    fill_difference: Estimate
    more_requests: int | None
    stages: int
    # With each row held to a cap. A verdict must hold for this too.
    capped: Estimate
    # Per request, whatever the arms' mix of traffic.
    unadjusted: Estimate
    # Without the ad server's revenue, where that was added.
    header_alone: Estimate | None
    # The size of the uplift that `more_requests` would prove.
    assumed_effect: float = 0.0

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {
            "more_requests": self.more_requests,
            "fill_change": _change_as_json(self.fill),
            "fill_difference": asdict(self.fill_difference),
            "stages": self.stages,
            "capped": _change_as_json(self.capped),
            "unadjusted": _change_as_json(self.unadjusted),
            "header_alone": self.header_alone and _change_as_json(self.header_alone),
        }


NOT_COMPARED = ArmComparison(
    Estimate(),
    Estimate(),
    "undecided",
    Estimate(),
    Estimate(),
    None,
    1,
    Estimate(),
    Estimate(),
    None,
)


def gain_of(unit_totals: pl.DataFrame, arms: Collection[str], method: Method) -> RevenueGain:
    """Of these arms as one."""
    sides = contrast(unit_totals, arms, stages=method.stages)
    revenue = _revenue_change(sides, "revenue", method)
    verdict = "undecided" if method.wins_alone else verdict_of(revenue)
    if verdict != "undecided" and verdict_of(_revenue_change(sides, "capped", method)) != verdict:
        verdict = "undecided"
    money = _above_control(unit_totals, arms, "revenue", revenue)
    return RevenueGain(revenue, money.times(1 / IMPRESSIONS_A_PRICE), verdict)


def compare(unit_totals: pl.DataFrame, arm: str, method: Method, smallest: float) -> ArmComparison:
    gain, sides = gain_of(unit_totals, [arm], method), contrast(unit_totals, [arm])
    revenue, fill = gain.revenue, relative_change(sides, "sold")
    more_requests = None if gain.verdict == "undecided" else 0
    effect = max(abs(revenue.value), smallest) if is_known(revenue.value) else smallest
    half_width = (revenue.high - revenue.low) / 2
    if not method.wins_alone and verdict_of(revenue) == "undecided" and is_known(half_width):
        growth = (HALF_WIDTHS_NEEDED * half_width / effect) ** 2
        more_requests = math.ceil(int(unit_totals["requests"].sum()) * max(growth - 1, 0))
    requests = max(int(unit_totals.filter(arm=arm)["requests"].sum()), 1)
    return ArmComparison(
        revenue,
        gain.money,
        gain.verdict,
        fill,
        _above_control(unit_totals, [arm], "sold", fill).times(1 / requests),
        more_requests,
        sides.stages,
        _revenue_change(sides, "capped", method),
        revenue if method.per == "requests" else _revenue_change(sides, "revenue", Method()),
        relative_change(sides, "header", method.per) if "header" in unit_totals else None,
        effect,
    )


def _revenue_change(sides: Contrast, column: str, method: Method) -> Estimate:
    change = relative_change(sides, column, method.per, method.tail)
    if "added_variance" not in sides.control or not is_known(change.low):
        return change
    # Revenue from another file is spread evenly over the units, so they do not show its noise.
    variance = sum(
        float(side["added_variance"].sum()) / total**2
        for side in (sides.treated, sides.control)
        if (total := float(side[column].sum()))
    )
    return widened(change, variance, method.tail)


def _above_control(
    unit_totals: pl.DataFrame, arms: Collection[str], column: str, change: Estimate
) -> Estimate:
    (total, requests), (in_control, controls_requests) = (
        unit_totals.filter(pl.col("arm").is_in(names)).select(pl.sum(column, "requests")).row(0)
        for names in (list(arms), [CONTROL])
    )
    return above_control(total, change, requests * in_control / max(controls_requests, 1))


def verdict_of(change: Estimate) -> Verdict:
    return "wins" if change.low > 0 else "loses" if change.high < 0 else "undecided"


def _change_as_json(change: Estimate) -> dict[str, float]:
    return {"estimate": change.value, "low": change.low, "high": change.high}
