"""One arm against control: the uplift, what it comes to in money, and the verdict."""

import math
from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any, Literal

import polars as pl

from floorcast.analysis.money import IMPRESSIONS_A_PRICE, Amount, above_control
from floorcast.analysis.uplift.contrast import Contrast, contrast
from floorcast.analysis.uplift.intervals import TAIL, Change, relative_change, widened
from floorcast.analysis.uplift.unit_totals import CONTROL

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
class Gain:
    revenue: Change
    money: Amount
    verdict: Verdict

    def as_json(self) -> dict[str, Any]:
        return {
            "uplift": self.revenue.estimate,
            "low": self.revenue.low,
            "high": self.revenue.high,
            "verdict": self.verdict,
            "money": asdict(self.money),
        }


NO_GAIN = Gain(Change(), Amount(), "undecided")


@dataclass(frozen=True)
class ArmComparison(Gain):
    fill: Change
    # As a share of requests.
    fill_difference: Amount
    more_requests: int | None
    stages: int
    # With each row held to a cap. A verdict must hold for this too.
    capped: Change
    # Per request, whatever the arms' mix of traffic.
    unadjusted: Change
    # Without the ad server's revenue, where that was added.
    header_alone: Change | None
    # The size of the uplift that `more_requests` would prove.
    assumed_effect: float = 0.0

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {
            "more_requests": self.more_requests,
            "fill_change": asdict(self.fill),
            "fill_difference": asdict(self.fill_difference),
            "stages": self.stages,
            "capped": asdict(self.capped),
            "unadjusted": asdict(self.unadjusted),
            "header_alone": self.header_alone and asdict(self.header_alone),
        }


NOT_COMPARED = ArmComparison(
    Change(), Amount(), "undecided", Change(), Amount(), None, 1, Change(), Change(), None
)


def gain_of(unit_totals: pl.DataFrame, arms: Collection[str], method: Method) -> Gain:
    """Of these arms as one."""
    sides = contrast(unit_totals, arms, stages=method.stages)
    revenue = _revenue_change(sides, "revenue", method)
    verdict = "undecided" if method.wins_alone else _verdict(revenue)
    if verdict != "undecided" and _verdict(_revenue_change(sides, "capped", method)) != verdict:
        verdict = "undecided"
    money = _above_control(unit_totals, arms, "revenue", revenue)
    return Gain(revenue, money.times(1 / IMPRESSIONS_A_PRICE), verdict)


def compare(unit_totals: pl.DataFrame, arm: str, method: Method, smallest: float) -> ArmComparison:
    gain, sides = gain_of(unit_totals, [arm], method), contrast(unit_totals, [arm])
    revenue, fill = gain.revenue, relative_change(sides, "sold")
    more_requests = None if gain.verdict == "undecided" else 0
    effect = max(abs(revenue.estimate or 0), smallest)
    if (
        not method.wins_alone
        and _verdict(revenue) == "undecided"
        and revenue.low is not None
        and revenue.high is not None
    ):
        growth = (HALF_WIDTHS_NEEDED * (revenue.high - revenue.low) / 2 / effect) ** 2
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


def _revenue_change(sides: Contrast, column: str, method: Method) -> Change:
    change = relative_change(sides, column, method.per, method.tail)
    if "added_variance" not in sides.control or change.low is None:
        return change
    # Revenue from another file is spread evenly over the units, so they do not show its noise.
    variance = sum(
        float(side["added_variance"].sum()) / total**2
        for side in (sides.treated, sides.control)
        if (total := float(side[column].sum()))
    )
    return widened(change, variance, method.tail)


def _above_control(
    unit_totals: pl.DataFrame, arms: Collection[str], column: str, change: Change
) -> Amount:
    (total, requests), (in_control, controls_requests) = (
        unit_totals.filter(pl.col("arm").is_in(names)).select(pl.sum(column, "requests")).row(0)
        for names in (list(arms), [CONTROL])
    )
    return above_control(total, change, requests * in_control / max(controls_requests, 1))


def _verdict(change: Change) -> Verdict:
    if change.low is not None and change.low > 0:
        return "wins"
    return "loses" if change.high is not None and change.high < 0 else "undecided"
