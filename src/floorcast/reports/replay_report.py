"""A replay in words, tables and a chart."""

from typing import TYPE_CHECKING

import polars as pl

from floorcast.replay.scoring import Replay
from floorcast.reports.report import Chart, Report, space_dates
from floorcast.reports.table import Table, cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NAMES = {
    "censored_kalman": "Censored Kalman",
    "kalman": "Kalman",
    "least_squares": "Least squares",
    "truncated_gaussian": "Truncated Gaussian",
    "tobit": "Tobit",
    "kaplan_meier": "Kaplan-Meier",
    "aalen": "Aalen",
}
BATCH = ("tobit", "kaplan_meier", "aalen")
MOST_HOURS = 48


def report_on_replay(replay: Replay) -> Report:
    hours = _by_hour(replay)

    def draw(axes: Axes) -> None:
        marker = "." if hours.height <= MOST_HOURS else ""
        for name, label in NAMES.items():
            line = "--" if name in BATCH else "-"
            axes.plot(hours["hour"], hours[name], line + marker, label=label, linewidth=1.3)
        axes.set(xlabel="Time (UTC)", ylabel=_metric(replay))
        space_dates(axes)

    overall, hourly = _tables(replay)
    chart = Chart("Hour by hour", draw, "Dashed lines are the batch references.")
    title = "Replay of the top bid"
    return Report(title, _verdict(replay), [overall, chart, hourly], _findings(replay))


def _verdict(replay: Replay) -> str:
    best = replay.ranking().row(0, named=True)
    name, score = NAMES[best["estimator"]], cell(best[replay.metric])
    return f"{name} predicts the top bid best. {_metric(replay)}: {score}."


def _findings(replay: Replay) -> list[str]:
    lines = [
        f"Each of {replay.ranking()['rows'][0]:,} rows was predicted before it was learned from, "
        f"after a warm-up of {replay.warm_up_rows:,}.",
        f"The top bid was hidden from the estimators in {replay.censored_share:.0%} of the rows.",
    ]
    if replay.metric == "log_likelihood":
        lines.append("The log lacks the hidden bids, so the error in price cannot be measured.")
    return lines


def _tables(replay: Replay) -> tuple[Table, Table]:
    overall = [
        [NAMES[name], "batch" if name in BATCH else "online", cell(error), cell(likelihood)]
        for name, _, error, likelihood in replay.ranking().iter_rows()
    ]
    hours = _by_hour(replay)
    hourly = [
        [f"{hour:%b %d %H:%M}", f"{rows:,}", *map(cell, scores)]
        for hour, rows, *scores in hours.tail(MOST_HOURS).iter_rows()
    ]
    cut = f"The last {MOST_HOURS} of {hours.height:,} hours; --json gives them all."
    return (
        Table(
            "Estimators, best first",
            ["Estimator", "Learns", f"Mean absolute error ({replay.currency})", "Log likelihood"],
            overall,
            "A lower error is better, and a higher likelihood.",
            text_columns=2,
        ),
        Table(
            f"{_metric(replay)}, by hour",
            ["Hour (UTC)", "Rows", *NAMES.values()],
            hourly,
            cut if hours.height > MOST_HOURS else "",
        ),
    )


def _by_hour(replay: Replay) -> pl.DataFrame:
    wide = replay.scores("hour").pivot("estimator", index=["hour", "rows"], values=replay.metric)
    return wide.select("hour", "rows", *NAMES)


def _metric(replay: Replay) -> str:
    if replay.metric == "log_likelihood":
        return "Censored log likelihood"
    return f"Mean absolute error ({replay.currency} CPM)"
