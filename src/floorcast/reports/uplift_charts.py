"""An experiment's result as charts."""

from datetime import timedelta
from typing import TYPE_CHECKING

import polars as pl

from floorcast.analysis.uplift.result import Uplift
from floorcast.estimate import is_known
from floorcast.reports.report import COLOURS, Chart, short, space_dates

if TYPE_CHECKING:
    from matplotlib.axes import Axes

VERDICT_COLOURS = {"wins": COLOURS[2], "loses": COLOURS[1], "undecided": COLOURS[-1]}
HOURLY_UP_TO = timedelta(days=3)


def intervals_chart(uplift: Uplift) -> Chart:
    def draw(axes: Axes) -> None:
        axes.axvline(0, color="black", linewidth=1)
        for row, arm in enumerate(uplift.arms.values()):
            change, colour = arm.revenue, VERDICT_COLOURS[arm.verdict]
            if is_known(change.high - change.low):
                axes.plot([change.low, change.high], [row, row], color=colour, linewidth=3)
                axes.plot(change.value, row, "o", color=colour, markersize=9)
        axes.set_yticks(range(len(uplift.arms)), map(short, uplift.arms))
        axes.set_ylim(len(uplift.arms) - 0.5, -0.5)
        axes.locator_params(axis="x", nbins=4)
        axes.xaxis.set_major_formatter("{x:+z.1%}")

    return Chart("Revenue uplift", draw, "Bars are 95% intervals.", 0.6 + 0.4 * len(uplift.arms))


def history_charts(uplift: Uplift, unit_totals: pl.DataFrame) -> list[Chart]:
    def draw(axes: Axes) -> None:
        span = unit_totals.select(pl.max("period") - pl.min("period")).item()
        step, label = ("1h", "Hour") if span <= HOURLY_UP_TO else ("1d", "Day")
        history = unit_totals.group_by("arm", pl.col("period").dt.truncate(step)).agg(
            rate=pl.sum("revenue") / pl.sum("requests")
        )
        for name in uplift.totals:
            line = history.filter(arm=name).drop_nulls().sort("period")
            axes.plot(line["period"], line["rate"], ".-", label=short(name, 16))
        axes.set(xlabel=f"{label} (UTC)", ylabel=f"{uplift.currency} per 1,000 requests")
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
        space_dates(axes)

    if unit_totals["period"].drop_nulls().n_unique() < 2:
        return []
    return [Chart("Revenue over time", draw, "A small arm's line is the noisier one.", 3.2)]
