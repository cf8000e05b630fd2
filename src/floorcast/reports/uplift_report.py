"""An experiment's result in words, tables and charts."""

from collections.abc import Mapping
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from floorcast.auction import Auction
from floorcast.experiments.intervals import Change
from floorcast.experiments.uplift import ArmComparison, Uplift
from floorcast.model_store.pause import Brake
from floorcast.reports.report import COLOURS, Chart, Report, Tone
from floorcast.reports.table import MISSING, Table, cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TONES: dict[str, Tone] = {"wins": "good", "loses": "bad", "undecided": "neutral"}
VERDICT_COLOURS = {"wins": COLOURS[2], "loses": COLOURS[1], "undecided": COLOURS[-1]}
HOURLY_UP_TO = timedelta(days=3)


def report_on_uplift(uplift: Uplift, unit_totals: pl.DataFrame, findings: list[str]) -> Report:
    *comparisons, earnings, shares = _tables(uplift)
    forest = Chart(
        "Revenue uplift",
        partial(_draw_intervals, uplift),
        "An arm has a verdict once its interval is clear of zero.",
        height_inches=0.9 + 0.4 * len(uplift.arms),
    )
    parts: list[Table | Chart] = [forest, *comparisons, earnings]
    if unit_totals["period"].drop_nulls().n_unique() > 1:
        note = "A small arm's line is the noisier one."
        parts.append(Chart("Revenue over time", partial(_draw_history, uplift, unit_totals), note))
    tone = TONES[next(iter(uplift.arms.values())).verdict]
    findings = [*findings, *_findings(uplift)]
    return Report("Uplift against control", _verdict(uplift), [*parts, shares], findings, tone)


def _verdict(uplift: Uplift) -> str:
    name, arm = next(iter(uplift.arms.items()))
    change = arm.revenue
    if uplift.withheld:
        return "No verdict: the reports are partial, or still arriving."
    if uplift.wins_alone:
        return "No verdict: every row is a sale, so what the floors lost is unknown."
    if change.estimate is None or change.low is None:
        return f"No verdict yet: there is too little to compare the {name} arm with control."
    if uplift.dominant_rows and arm.verdict == "undecided" and arm.capped.estimate is not None:
        return (
            f"No verdict: a few rows dominate the figure. With each row capped, the {name} arm's "
            f"uplift is {arm.capped.estimate:+.1%} (95%: {_interval(arm.capped)})."
        )
    amount = f"{abs(change.estimate):.1%} {'less' if change.estimate < 0 else 'more'}"
    claim = f"{name} arm earns {amount} per request than control (95%: {_interval(change)})."
    return f"No verdict yet: so far, the {claim}" if arm.verdict == "undecided" else f"The {claim}"


def describe_brakes(brakes: Mapping[Auction, Brake]) -> list[str]:
    lines = []
    for auction, brake in brakes.items():
        state = "is PAUSED until `floorcast resume`" if brake.paused else "is not paused"
        lines.append(f"The {auction}-price model {state}: {brake.reason}.")
    return lines


def _findings(uplift: Uplift) -> list[str]:
    lines = [
        f"{row.place}: this row earned {row.revenue:,.2f} CPM, which is {row.share_of_arm:.1%} of "
        f"the {row.arm} arm's revenue. Check its price."
        for row in uplift.dominant_rows
    ]
    if uplift.wins_alone:
        lines.append("Log the unsold impressions too.")
    if not uplift.shares.passed:
        lines.append(
            "The arms' shares are not those in the settings. If the experiment ran with other "
            "shares, pass them with --config. If not, missing rows may bias the result."
        )
    if any(arm.stages > 1 for arm in uplift.arms.values()):
        lines.append(
            "The shares changed within the log, so the uplift compares arms within each stage "
            "of steady shares. It can differ from the ratio of the plain averages."
        )
    return lines


def _tables(uplift: Uplift) -> list[Table]:
    parts = {"Against control": uplift}
    parts |= {f"In {kind}-price auctions": part for kind, part in uplift.auctions.items()}
    columns = ["Arm", "Verdict", "Revenue uplift", "95% interval", "Fill change", "95% interval"]
    note = (
        "Changes are relative to control. The last column is the further traffic, over all arms, "
        "that a verdict is likely to need. It assumes that users grow in step with requests."
    )
    comparisons = [
        Table(
            title,
            [*columns, "More requests"],
            [_comparison_row(name, arm) for name, arm in part.arms.items()],
            note if part is uplift else "",
            text_columns=2,
        )
        for title, part in parts.items()
    ]
    earnings = Table(
        "What each arm earned",
        ["Arm", "Requests", f"Revenue per 1,000 requests ({uplift.currency})", "Fill rate"],
        [
            [name, f"{arm.requests:,}", cell(arm.revenue_per_request), cell(arm.fill_rate, ".1%")]
            for name, arm in uplift.totals.items()
        ],
        "An unsold request earns its best header bid, or nothing.",
    )
    check = uplift.shares
    units = {name: arm.units for name, arm in uplift.totals.items()}
    shares = Table(
        f"Check of the shares: {'passed' if check.passed else 'failed'}",
        ["Arm", "Units", "Share", "Expected"],
        [
            [name, f"{units.get(name, 0):,}", f"{check.observed[name]:.2%}", f"{expected:.2%}"]
            for name, expected in check.expected.items()
        ],
        "A unit is what was randomised: a user, or else a request. Chance alone strays this far "
        f"from the expected shares {check.p_value:.1%} of the time.",
    )
    return [*comparisons, earnings, shares]


def _comparison_row(name: str, arm: ArmComparison) -> list[str]:
    more = arm.more_requests
    return [
        name,
        arm.verdict,
        cell(arm.revenue.estimate, "+.1%"),
        _interval(arm.revenue),
        cell(arm.fill.estimate, "+.1%"),
        _interval(arm.fill),
        MISSING if more is None else f"{float(f'{more:.2g}'):,.0f}",
    ]


def _interval(change: Change) -> str:
    if change.low is None:
        return MISSING
    return f"{change.low:+.1%} " + ("or more" if change.high is None else f"to {change.high:+.1%}")


def _draw_intervals(uplift: Uplift, axes: "Axes") -> None:
    axes.axvline(0, color="black", linewidth=1)
    for row, arm in enumerate(uplift.arms.values()):
        change, colour = arm.revenue, VERDICT_COLOURS[arm.verdict]
        if change.estimate is not None and change.low is not None and change.high is not None:
            axes.plot([change.low, change.high], [row, row], color=colour, linewidth=3)
            axes.plot(change.estimate, row, "o", color=colour, markersize=9)
    axes.set_yticks(range(len(uplift.arms)), list(uplift.arms))
    axes.set_ylim(len(uplift.arms) - 0.5, -0.5)
    axes.xaxis.set_major_formatter("{x:+.1%}")


def _draw_history(uplift: Uplift, unit_totals: pl.DataFrame, axes: "Axes") -> None:
    span = unit_totals.select(pl.max("period") - pl.min("period")).item()
    step, label = ("1h", "Hour") if span <= HOURLY_UP_TO else ("1d", "Day")
    history = unit_totals.group_by("arm", pl.col("period").dt.truncate(step)).agg(
        rate=pl.sum("revenue") / pl.sum("requests")
    )
    for name in uplift.totals:
        line = history.filter(arm=name).drop_nulls().sort("period")
        axes.plot(line["period"], line["rate"], ".-", label=name)
    axes.set(xlabel=f"{label} (UTC)", ylabel=f"{uplift.currency} per 1,000 requests")
    axes.set_ylim(bottom=0)
