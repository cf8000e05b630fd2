"""Each arm of an experiment against control."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import polars as pl

from floorcast import chance
from floorcast.analysis.impressions import CONTROL, EXPLORE
from floorcast.analysis.money import IMPRESSIONS_A_PRICE
from floorcast.analysis.segment_values import SegmentColumns
from floorcast.analysis.settled.verdict import Settled, together
from floorcast.analysis.span import MONTH_DAYS, Span
from floorcast.analysis.uplift.basis import Basis
from floorcast.analysis.uplift.comparison import (
    NO_GAIN,
    NOT_COMPARED,
    ArmComparison,
    Method,
    RevenueGain,
    compare,
    gain_of,
)
from floorcast.analysis.uplift.contrast import contrast, stages_of
from floorcast.analysis.uplift.experiment import Experiment, UnitSample
from floorcast.analysis.uplift.intervals import FEWEST_UNITS, relative_change
from floorcast.analysis.uplift.segments import SegmentGain, measure_segments
from floorcast.analysis.uplift.totals import TOTALS
from floorcast.analysis.uplift.unusual_days import FEWEST_DAYS, UnusualDay, unusual_days
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.estimate import Estimate, is_known
from floorcast.settings import Settings

# Shares that chance gives this seldom point to missing rows, or to other settings.
SHARE_ALARM = 0.001
# A smaller share of explored rows is not put down to the budget.
LEAST_TAPERED = 0.005
# The adjustment is made only if it removes this much of the variance.
LEAST_REMOVED = 0.05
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
class Adjustment:
    columns: list[str]
    variance_removed: float
    # How much more the other arms' traffic should earn than control's, if chance cannot explain it.
    imbalance: float | None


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
    # None for a report, which does not show how many users there were.
    p_value: float | None

    @property
    def passed(self) -> bool:
        return self.p_value is None or self.p_value >= SHARE_ALARM


@dataclass(frozen=True)
class Uplift:
    currency: str
    totals: dict[str, Totals]
    arms: dict[str, ArmComparison]
    shares: ShareCheck
    wins_alone: bool
    # The same for each kind of auction, if the log holds both.
    auctions: dict[str, Uplift]
    # Whether the hours that can be used hold no experiment, so that nothing is compared.
    withheld: bool = False
    # Of all other arms together: what the experiment earned above control's rate.
    net: RevenueGain = NO_GAIN
    adjustment: Adjustment | None = None
    with_ad_server: bool = False
    dominant_rows: tuple[DominantRow, ...] = ()
    basis: Basis | None = None
    # Its `days` are those of the hours that were used.
    span: Span | None = None
    segments: list[SegmentGain] = field(default_factory=list)
    unusual_days: list[UnusualDay] = field(default_factory=list)
    # All else here is immediate. None if no cells were held out.
    settled: Settled | None = None

    def with_settled(self, found: Mapping[Auction, Settled]) -> Uplift:
        """The immediate gain of all arms together counts as a win only if it has lasted."""
        settled = together(found.values()) if found and not self.wins_alone else None
        lasts = self.net.verdict != "wins" or (settled and settled.figures.verdict == "wins")
        auctions = {
            name: part.with_settled({k: v for k, v in found.items() if k == name})
            for name, part in self.auctions.items()
        }
        net = self.net if lasts else replace(self.net, verdict="undecided")
        return replace(self, settled=settled, net=net, auctions=auctions)

    @property
    def monthly(self) -> Estimate:
        return self.net.money.times(MONTH_DAYS / self.span.days) if self.span else Estimate()

    def earned(self, arm: str) -> float:
        totals = self.totals[arm]
        return totals.revenue_per_request * totals.requests / IMPRESSIONS_A_PRICE

    def forgone(self) -> dict[str, float]:
        """How much more each other arm would have earned with the uplift of the first."""
        first = next(iter(self.arms))
        uplift = self.arms[first].revenue.value
        gains = {CONTROL: 0.0} | {name: arm.money.value for name, arm in self.arms.items()}
        return {
            name: (self.earned(name) - gain) * uplift - gain
            for name, gain in gains.items()
            if name != first and is_known(gain) and is_known(uplift)
        }

    def as_json(self) -> dict[str, Any]:
        return {
            "settled": self.settled and self.settled.as_json(),
            "arms": {
                name: arm.as_json() | asdict(self.totals[name]) for name, arm in self.arms.items()
            },
            "control": asdict(self.totals[CONTROL]),
            "currency": self.currency,
            "net": self.net.as_json()
            | {"monthly": asdict(self.monthly), "forgone": self.forgone()},
            "period": self.span and self.span.as_json(),
            "basis": self.basis and asdict(self.basis) | {"with_ad_server": self.with_ad_server},
            "adjustment": self.adjustment and asdict(self.adjustment),
            "segments": [segment.as_json() for segment in self.segments],
            "unusual_days": [asdict(day) for day in self.unusual_days],
            "shares": asdict(self.shares) | {"passed": self.shares.passed},
            "wins_alone": self.wins_alone,
            "dominant_rows": [asdict(row) for row in self.dominant_rows],
            "auctions": {name: part.as_json() for name, part in self.auctions.items()},
        }


def measure_experiment(
    experiment: Experiment, settings: Settings, by: SegmentColumns | None = None
) -> Uplift:
    """From the hours that can be used."""
    if not is_experiment(usable := experiment.usable()):
        return measure_uplift(experiment.totals, settings, experiment.units, withheld=True)
    rows, span = experiment.rows, experiment.span
    adjustment = _adjustment(usable, rows.expected.columns) if rows else None
    uplift = measure_uplift(usable, settings, experiment.units, adjustment=adjustment)
    if span:
        used = float(usable["requests"].sum()) / float(experiment.totals["requests"].sum())
        span = replace(span, days=span.days * used)
    dominant = _dominant_rows(experiment, usable)
    uplift = replace(uplift, dominant_rows=dominant, basis=experiment.basis, span=span)
    if rows and by and by.names:
        method = _method(adjustment, uplift.wins_alone)
        stages = {
            arm: stages_of(usable.filter(pl.col("arm").is_in([CONTROL, arm])))
            for arm in uplift.arms
        }
        uplift = replace(uplift, segments=measure_segments(rows, by, stages, method))
    if rows and usable["period"].dt.date().n_unique() >= FEWEST_DAYS:
        uplift = replace(uplift, unusual_days=unusual_days(rows, settings.logs.time_zone))
    return uplift


def measure_uplift(
    unit_totals: pl.DataFrame,
    settings: Settings,
    sample: UnitSample,
    withheld: bool = False,
    adjustment: Adjustment | None = None,
) -> Uplift:
    if not is_experiment(unit_totals):
        names = ", ".join(map(repr, sorted(unit_totals["arm"].unique())))
        raise FloorcastError(f"uplift needs an arm named control and another; the log has {names}")
    units, scale = _units(unit_totals, sample), sample.scale
    totals = _totals(unit_totals, {name: round(scale * count) for name, count in units.items()})
    wins_alone = unit_totals["sold"].sum() == unit_totals["requests"].sum()
    method = _method(adjustment, wins_alone)
    arms = {
        name: NOT_COMPARED
        if withheld
        else compare(unit_totals, name, method, settings.uplift.smallest_effect)
        for name in totals
        if name != CONTROL
    }
    auctions = {}
    if len(kinds := unit_totals["auction"].unique().drop_nulls().sort()) > 1:
        for kind in kinds:
            if is_experiment(part := unit_totals.filter(auction=kind)):
                auctions[kind] = measure_uplift(part, settings, sample, withheld, adjustment)
    return Uplift(
        settings.currency,
        totals,
        arms,
        _shares(totals, units, settings, "dealt" in unit_totals),
        wins_alone,
        auctions,
        withheld,
        NO_GAIN if withheld else _net(unit_totals, arms, method),
        adjustment,
        with_ad_server="header" in unit_totals,
    )


def _method(adjustment: Adjustment | None, wins_alone: bool) -> Method:
    return Method("expected" if adjustment else "requests", wins_alone)


def _adjustment(unit_totals: pl.DataFrame, columns: list[str]) -> Adjustment | None:
    """Whether it helps is judged on all arms as one, so that the choice cannot favour an arm."""
    units = unit_totals.group_by("unit").agg(pl.sum("capped", "expected", "requests"))
    earned = pl.col("capped")
    adjusted, plain = units.select(
        ((earned - pl.col(per) * earned.sum() / pl.sum(per)) ** 2).sum().alias(per)
        for per in ("expected", "requests")
    ).row(0)
    sides = contrast(unit_totals, unit_totals["arm"].unique().to_list())
    if not columns or sides.fewest_units < FEWEST_UNITS or adjusted >= (1 - LEAST_REMOVED) * plain:
        return None
    mix = relative_change(sides, "expected", tail=SHARE_ALARM)
    differs = mix.low > 0 or mix.high < 0
    return Adjustment(columns, 1 - adjusted / plain, mix.value if differs else None)


def _net(
    unit_totals: pl.DataFrame, arms: Mapping[str, ArmComparison], method: Method
) -> RevenueGain:
    if len(arms) == 1:
        (arm,) = arms.values()
        return RevenueGain(arm.revenue, arm.money, arm.verdict)
    net = gain_of(unit_totals, arms, method)
    if not is_known(net.money.value):
        return net
    # Over several stages the arms weigh them differently, and the total must still be their sum.
    total = sum(filter(is_known, (arm.money.value for arm in arms.values())))
    return replace(net, money=net.money.centred_on(total))


def _shares(
    totals: Mapping[str, Totals], units: Mapping[str, int], settings: Settings, summarised: bool
) -> ShareCheck:
    asked = settings.experiment.shares()
    if summarised:
        requests = {name: arm.requests for name, arm in totals.items()}
        return replace(check_shares(requests, asked), p_value=None)
    units = {name: units.get(name, 0) for name in totals}
    exported = {arm: share / 100 for arm, share in settings.experiment.percentages().items()}
    # A model gives the model arm whatever share of exploring its budget has no room for.
    explored = min(units.get(EXPLORE, 0) / max(sum(units.values()), 1), asked[EXPLORE])
    tapered = asked | {EXPLORE: explored, "model": asked["model"] + asked[EXPLORE] - explored}
    options = [asked, exported, *([tapered] if explored >= LEAST_TAPERED else [])]
    checks = [check_shares(units, each) for each in options]
    if checks[0].passed:
        return checks[0]
    return max(checks, key=lambda check: check.p_value or 0)


def check_shares(units: Mapping[str, int], shares: Mapping[str, float]) -> ShareCheck:
    """Pearson's test on units, since requests come in clumps and would raise false alarms."""
    names = [*units, *(name for name in shares if shares[name] > 1e-9 and name not in units)]
    count = max(sum(units.values()), 1)
    expected = {name: shares.get(name, 0.0) for name in names}
    observed = {name: units.get(name, 0) / count for name in names}
    if not all(expected.values()):
        return ShareCheck(expected, observed, 0.0)
    score = count * sum((observed[name] - expected[name]) ** 2 / expected[name] for name in names)
    return ShareCheck(expected, observed, chance.of_pearson(score, len(names) - 1))


def is_experiment(unit_totals: pl.DataFrame) -> bool:
    return unit_totals["arm"].n_unique() > 1 and (unit_totals["arm"] == CONTROL).any()


def _units(totals: pl.DataFrame, sample: UnitSample) -> dict[str, int]:
    """How many of the sampled units each arm has, in the auctions of these totals."""
    own = sample.units.join(totals.select("auction").unique(), "auction", "semi", nulls_equal=True)
    return dict(own.group_by("arm").agg(pl.n_unique("unit")).iter_rows())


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
    arms = usable.group_by("arm").agg(pl.sum("capped"), whole=pl.sum("revenue"))
    excess = (pl.col("earned") - experiment.cap) / pl.col("capped")
    rows = experiment.largest.join(arms, "arm", maintain_order="left")
    rows = rows.filter(excess > DOMINANT_TOGETHER).filter(excess.sum().over("arm") > DOMINANT)
    found = rows.select("place", "arm", "earned", share=pl.col("earned") / pl.col("whole"))
    return tuple(DominantRow(*row) for row in found.iter_rows())
