"""A model's results as charts. The model's promise is always dashed, and what happened solid."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from floorcast.auction import Auction
from floorcast.estimate import Estimate
from floorcast.evaluation.calibration import Calibration
from floorcast.evaluation.results import Evaluation
from floorcast.reports.model_tables import FIXED_BIDS
from floorcast.reports.report import COLOURS, Chart, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NARROW_INCHES = 6
PERCENT = "{x:z.0%}"
REAL, PROMISED, GREY = COLOURS[0], COLOURS[1], "#8a929c"


def calibration_chart(calibration: Calibration) -> Chart:
    def draw(axes: Axes) -> None:
        left, right = panels(axes, 1, 2)[0]
        left.plot([0, 1], [0, 1], "--", color=PROMISED, label="A promise kept")
        bands = calibration.bands
        left.errorbar(
            [1 - each.promised for each in bands],
            [1 - each.real.value for each in bands],
            [each.real.high - each.real.value for each in bands],
            fmt="o-",
            color=REAL,
            label="The log",
        )
        left.set(xlabel="Promised fill", ylabel="Real fill", xlim=(0, 1), ylim=(0, 1))
        left.legend(loc="upper left")
        segments = [
            (f"{each.name} users" if kind == "user" else each.name, each.gap)
            for kind, promises in calibration.segments.items()
            for each in promises[: 6 if kind == "placement" else 3]
            if each.name != "no id"
        ]
        names, gaps = zip(("All", calibration.overall.gap), *segments, strict=True)
        right.axvline(0, linestyle="--", color=PROMISED)
        margins = [100 * (each.high - each.value) for each in gaps]
        right.errorbar(
            [-100 * each.value for each in gaps], range(len(gaps)), xerr=margins, fmt="o"
        )
        right.set_yticks(range(len(names)), [short(name, 20) for name in names])
        reach = max(10, *map(abs, right.get_xlim()))
        right.set(xlabel="Points above the promise", xlim=(-reach, reach))
        right.invert_yaxis()
        right.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
        for axis in (left.xaxis, left.yaxis):
            axis.set_major_formatter(PERCENT)

    note = (
        "Fill is the share of impressions whose floor a bid reaches. Dots on a dashed line are "
        "promises kept. Bars are 95% intervals."
    )
    return Chart("Is fill what the model says?", draw, note)


def risk_chart(found: Evaluation) -> Chart:
    def draw(axes: Axes) -> None:
        scores = found.risks
        earned = [each.revenue for each in scores if each.revenue]
        parts = panels(axes, 1, 2 + (len(earned) == len(scores)))[0]
        risks = [each.risk for each in scores]
        parts[0].plot(risks, [each.median_floor for each in scores], "o-")
        parts[0].set_title(f"Median floor, {found.currency} CPM")
        least, most = np.transpose([each.failure_bounds for each in scores])
        _fill(parts[1], risks, [each.promised for each in scores], least, most, "o")
        parts[1].set_title("Fill")
        parts[1].legend(loc="lower left")
        for panel in parts[2:]:
            _points(panel, risks, earned)
            stay = " if bids stay" if found.auction is Auction.FIRST else ""
            panel.set_title(f"Revenue{stay}, {found.currency} CPM")
            if found.revenue and (logged := found.revenue.logged_floors):
                panel.axhline(logged.value, color=GREY, label="Logged floors")
                panel.legend(loc="lower left")
        for panel in parts:
            panel.set(xlabel="Risk", xticks=risks, ylim=(0, 1.12 * panel.get_ylim()[1]))
            panel.xaxis.set_major_formatter(PERCENT)

    note = "The risk is the share of impressions that you accept to leave unsold."
    if found.auction is Auction.FIRST:
        note += f" {FIXED_BIDS}"
    return Chart("More risk buys a higher floor", draw, note, 2.9)


def placement_chart(found: Evaluation) -> Chart:
    def draw(axes: Axes) -> None:
        narrow = is_narrow(axes)
        earns = any(np.isfinite([*p.promised_revenue, *p.revenue]).any() for p in found.placements)
        parts = panels(axes, 1 + earns, len(found.placements), sharex="col")
        for column, curves in zip(parts.T, found.placements, strict=True):
            least, most = curves.least_failure_rate, curves.most_failure_rate
            _fill(column[-1], curves.floors, curves.promised_failure_rate, least, most)
            column[-1].set(xlabel=f"Floor, {found.currency} CPM", ylim=(0, 1), xlim=(0, None))
            column[0].set_title(f"{short(curves.placement, 19)}\n{curves.share:.1%} of impressions")
            if earns:
                column[0].plot(curves.floors, curves.revenue, color=REAL)
                column[0].plot(curves.floors, curves.promised_revenue, "--", color=PROMISED)
                column[0].set_ylim(0, 1.1 * column[0].get_ylim()[1])
        for column in parts.T if narrow else parts.T[:1]:
            column[0].set_ylabel("Revenue, CPM")
            column[-1].set_ylabel("Fill")
        parts[-1, 0].legend(loc="upper right", handlelength=1.4, borderaxespad=0)

    note = "What one floor for the whole placement does, as the model has it and as the log does."
    return Chart("Revenue and fill in the largest placements", draw, note, 4.6)


def ranking_chart(title: str, note: str, measures: dict[str, dict[str, Estimate]]) -> Chart:
    """A panel for each measure, with a row for each model."""
    names = list(dict.fromkeys(name for figures in measures.values() for name in figures))

    def draw(axes: Axes) -> None:
        parts = panels(axes, 1, len(measures), sharey="all")[0]
        for panel, (measure, figures) in zip(parts, measures.items(), strict=True):
            rows = [names.index(name) for name in figures]
            margins = [each.high - each.value for each in figures.values()]
            panel.errorbar([each.value for each in figures.values()], rows, xerr=margins, fmt="o")
            panel.set_title(measure)
            panel.locator_params(axis="x", nbins=5)
        parts[0].set_yticks(range(len(names)), map(short, names))
        parts[0].set_ylim(len(names) - 0.5, -0.5)

    return Chart(title, draw, note, 1 + 0.28 * len(names))


def panels(axes: Axes, rows: int, columns: int, **sharing: Any) -> np.ndarray:
    """In place of `axes`. On a phone, each column goes under the one before."""
    from matplotlib.figure import Figure

    figure, narrow = axes.figure, is_narrow(axes)
    assert isinstance(figure, Figure)
    axes.remove()
    if not narrow:
        return np.asarray(figure.subplots(rows, columns, squeeze=False, **sharing))
    figure.set_figheight(0.85 * columns * figure.get_figheight())
    stacked = figure.subplots(rows * columns, 1, squeeze=False, sharey=sharing.get("sharey", False))
    return np.asarray(stacked).reshape(columns, rows).T


def is_narrow(axes: Axes) -> bool:
    return axes.figure.bbox.width < NARROW_INCHES * axes.figure.dpi


def _points(axes: Axes, at: Sequence[float], figures: Sequence[Estimate]) -> None:
    margins = [each.high - each.value for each in figures]
    axes.errorbar(at, [each.value for each in figures], margins, fmt="o-", color=REAL)


def _fill(
    axes: Axes,
    at: Sequence[float],
    promised: Sequence[float],
    least: Sequence[float],
    most: Sequence[float],
    marker: str = "",
) -> None:
    """From failure rates: the promised ones, and the least and most that the log allows."""
    promised_fill, highest, lowest = 1 - np.array([promised, least, most])
    if np.array_equal(least, most):
        axes.plot(at, highest, marker=marker, color=REAL, label="The log")
    else:
        axes.fill_between(at, lowest, highest, color=REAL, alpha=0.2, lw=0, label="The log allows")
    axes.plot(at, promised_fill, "--", color=PROMISED, label="Promised")
    axes.yaxis.set_major_formatter(PERCENT)
