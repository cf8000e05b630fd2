"""Finds the days whose revenue per request stands out, and says where the difference came from.

Each is set beside the ordinary days, and its difference is split in this order:

- Traffic mix: what its placements, countries, devices and hours earn on an ordinary day.
- Floors: how the placements and arms whose floors moved did, beside those whose floors stayed.
- Each bidder: how much more or less often it bid, and how much higher, than the other bidders.
- Prices: the rest.
"""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from floorcast.analysis.money import IMPRESSIONS_A_PRICE
from floorcast.analysis.span import local_time
from floorcast.analysis.uplift.daily_bidders import BidderChange, DailyBidders
from floorcast.analysis.uplift.experiment import ExperimentRows
from floorcast.store.sampling import drawn

# It takes three days to tell the odd one out, and a reader takes in only a few.
FEWEST_DAYS, MOST_SHOWN = 3, 5
# A day stands out by this share of revenue, and by this many times the usual spread and chance.
NOTABLE, SPREADS = 0.1, 4
# A day that the log only touches is not judged.
FEWEST_OF_USUAL_REQUESTS = 0.25
# A mean floor has moved once it is this many times, and this many standard errors, from the usual.
MOVED, MOVED_ERRORS = 1.15, 3
# The floors that stayed must have this share of the traffic to show what the market did.
LEAST_STEADY = 0.02
# A sample of this many rows shows what other floors would have turned away.
REPLAYED_ROWS = 100_000
CELL = ["arm", "placement"]
SUMS = ("requests", "revenue", "capped", "squares", "usual", "floors", "floor_squares")


@dataclass(frozen=True)
class UnusualDay:
    """Amounts are money, against what as many requests earn on an ordinary day."""

    day: date
    change: float
    difference: float
    mix: float
    # None where every floor moved in a second-price auction. `prices` then holds both.
    floors: float | None
    prices: float
    bidders: list[BidderChange]


def unusual_days(rows: ExperimentRows, time_zone: str) -> list[UnusualDay]:
    day, database = t"{local_time(time_zone)}::DATE", rows.database
    dated = t"""(
        SELECT *, {day} AS day, hash(placement_id) AS placement
        FROM {rows.rows} WHERE timestamp IS NOT NULL
    )"""
    cells = database.table(t"""
        SELECT day, arm, placement, sum(requests)::DOUBLE AS requests, sum(revenue) AS revenue,
            sum(capped) AS capped, sum(capped * capped / requests) AS squares, sum(usual) AS usual,
            sum(floor * requests) AS floors, sum(floor * floor * requests) AS floor_squares
        FROM {rows.expected.added_to(dated)} GROUP BY ALL
    """)
    bidders = DailyBidders(database, dated)
    days = cells.group_by("day").agg(pl.col(SUMS).sum())
    days = days.filter(pl.col("requests") >= FEWEST_OF_USUAL_REQUESTS * pl.median("requests"))
    if days.height < FEWEST_DAYS:
        return []
    unusual = _standing_out(days) | bidders.days_with_a_stop(days["day"])
    ordinary = [day for day in days["day"] if day not in unusual]
    if not days.filter(pl.col("day").is_in(ordinary))["revenue"].sum():
        return []
    replayed = database.table(t"""
        SELECT day, auction, arm, placement, requests, revenue, floor, header_bid, sold
        FROM {dated} WHERE {drawn(REPLAYED_ROWS / rows.count)}
    """)
    found = (_explained(day, ordinary, cells, bidders, replayed) for day in unusual)
    largest = sorted(found, key=lambda each: (not _has_a_stop(each), -abs(each.difference)))
    return sorted(largest[:MOST_SHOWN], key=lambda each: each.day)


def _has_a_stop(day: UnusualDay) -> bool:
    return any(bidder.stopped for bidder in day.bidders)


def _standing_out(days: pl.DataFrame) -> set[date]:
    rate = pl.col("capped") / pl.col("requests")
    distance = (rate / rate.median() - 1).abs()
    # The median distance of a normal variable is 0.674 standard deviations.
    spread = distance.median() / 0.674
    chance = (pl.col("squares").sqrt() / pl.col("capped")).fill_nan(None).median()
    least = pl.max_horizontal(NOTABLE, SPREADS * spread, SPREADS * chance)
    return set(days.filter(distance.is_finite(), distance > least)["day"])


def _explained(
    day: date,
    ordinary: list[date],
    cells: pl.DataFrame,
    bidders: DailyBidders,
    sample: pl.DataFrame,
) -> UnusualDay:
    before = cells.filter(pl.col("day").is_in(ordinary)).group_by(CELL).agg(pl.col(SUMS).sum())
    today = cells.filter(day=day).join(before, CELL, "left", suffix="_before")
    rate, level = before.select(
        rate=pl.sum("revenue") / pl.sum("requests"), level=pl.sum("revenue") / pl.sum("usual")
    ).row(0)
    # What each cell would have earned on an ordinary day. A small one goes by its arm's level.
    arms_level = (pl.sum("revenue_before") / pl.sum("usual_before")).over("arm").fill_nan(level)
    today = today.with_columns(due=pl.col("usual") * arms_level, step=_floor_step())
    earned, requests, due = today.select(pl.sum("revenue", "requests", "due")).row(0)

    steady = today.filter(step=1)
    floors: float | None = None
    if some_stayed := steady["due"].sum() >= LEAST_STEADY * due:
        floors = earned - due * float(steady["revenue"].sum()) / float(steady["due"].sum())
    elif not (sample["auction"] == "second").any():
        steps = today.select(*CELL, "step")
        raised = _lost_share(sample.filter(pl.col("day").is_in(ordinary)), steps, pl.col("step"))
        lowered = _lost_share(sample.filter(day=day), steps, 1 / pl.col("step"))
        floors = lowered * earned - raised * due
    # Floors change how often bidders bid, so bidders are judged where the floors stayed.
    judged = (steady if some_stayed else today).select(CELL)
    changes = bidders.changes(day, ordinary, judged, due / IMPRESSIONS_A_PRICE)
    changes = [each for each in changes if some_stayed or each.stopped]
    difference, mix = ((each - rate * requests) / IMPRESSIONS_A_PRICE for each in (earned, due))
    floors = None if floors is None else floors / IMPRESSIONS_A_PRICE
    prices = difference - mix - (floors or 0) - sum(each.money for each in changes)
    return UnusualDay(day, earned / (rate * requests) - 1, difference, mix, floors, prices, changes)


def _floor_step() -> pl.Expr:
    """A cell's mean floor over its usual one, or 1 if it has not clearly moved."""
    now, usual = (pl.col("floors" + when) / pl.col("requests" + when) for when in ("", "_before"))
    variance = (pl.col("floor_squares_before") / pl.col("requests_before") - usual**2).clip(0)
    error = (variance * (1 / pl.col("requests") + 1 / pl.col("requests_before"))).sqrt()
    step = ((now + 1e-3) / (usual + 1e-3)).fill_null(1)
    moved = (step.log().abs() > np.log(MOVED)) & ((now - usual).abs() > MOVED_ERRORS * error)
    # Where most of an arm's floors have clearly moved, so have those of its quiet placements.
    most_moved = ((moved * pl.col("requests")).sum() / pl.sum("requests") > 0.5).over("arm")
    return pl.when(moved | (most_moved & (now != usual))).then(step).otherwise(1.0)


def _lost_share(rows: pl.DataFrame, steps: pl.DataFrame, factor: pl.Expr) -> float:
    """Of these first-price rows' revenue, if their floors were multiplied and the bids stayed."""
    price, fallback = pl.col("revenue") / pl.col("requests"), pl.col("header_bid")
    fails = pl.col("sold") & (price < (pl.col("floor") + 1e-3) * factor) & (factor > 1)
    lost = (fails * (price - fallback) * pl.col("requests")).sum() / pl.sum("revenue")
    return float(rows.join(steps, CELL).select(lost.fill_nan(0)).item())
