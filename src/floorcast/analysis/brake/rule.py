"""Whether a model is losing to control, by a test that may be run as often as one likes.

A test starts on every hour, every 4 hours, and so on up to every 256, and runs until its scale
has started three more. So some test began shortly before any loss, whatever came earlier. Each
is a mixture likelihood ratio, which under no loss reaches 1/p with a chance of at most p, however
often it is looked at (Ville's inequality, for a difference that is normal in large samples).
The false alarm rate is shared out among the tests that run in any 30 days.

Exploring is meant to cost a little, so it is tested by itself, and only for a ruinous loss.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import product

import numpy as np
import polars as pl
from scipy import special

from floorcast.analysis.impressions import CONTROL, EXPLORE
from floorcast.analysis.uplift.contrast import Contrast, contrast

SCALES = tuple(timedelta(hours=hours) for hours in (1, 4, 16, 64, 256))
# How many tests of each scale run at once, and so how far back the longest one looks.
RUNNING = 3
LOOK_BACK_DAYS = (RUNNING * SCALES[-1]).days
# The false alarm rate is the chance of an alarm within this time.
HORIZON = timedelta(days=30)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# With fewer units on a side, the difference is far from normal.
FEWEST_UNITS = 100
# The loss that the test is keenest on, as a share of control's revenue.
TYPICAL_LOSS = 0.2
# Explored floors must earn this share of control's revenue. A sound model's come nowhere near it.
LEAST_EXPLORED_SHARE = 0.5


@dataclass(frozen=True)
class RevenueLoss:
    start: datetime
    change: float
    # The log of the evidence for a loss over the evidence that is needed. From 0 up, it trips.
    margin: float
    exploring: bool

    def __str__(self) -> str:
        loser = "its explored floors" if self.exploring else "it"
        start = f"{self.start:%Y-%m-%d %H:%M} UTC"
        return f"{loser} earned {-self.change:.1%} less than control from {start} on"


def clearest_loss(
    unit_totals: pl.DataFrame, false_alarm_rate: float, arms: Collection[str], expected: float = 0
) -> RevenueLoss | None:
    """The running test that is nearest to tripping, if any has enough units.

    A pause stops every arm that the model prices, so they are tested as one. They may lose the
    share that is `expected` of them.
    """
    if unit_totals.is_empty() or unit_totals["sold"].sum() == unit_totals["requests"].sum():
        return None
    # The arms that are tested together, and the share of control's revenue that they must earn.
    standards = [(set(arms) - {CONTROL, EXPLORE}, 1 - expected)]
    if (unit_totals["arm"] == EXPLORE).any():
        standards.append(({EXPLORE}, LEAST_EXPLORED_SHARE * (1 - expected)))
    first, last = unit_totals.select(first=pl.min("period"), last=pl.max("period")).row(0)
    # Tests that began before the log did see the same rows, so they pool their allowances.
    allowances: dict[datetime, float] = {}
    for start, share in running_tests(last):
        start = max(start, first)
        allowances[start] = allowances.get(start, 0) + share * false_alarm_rate
    losses = []
    for (start, allowance), (tested, least_share) in product(allowances.items(), standards):
        # A few busy units would otherwise leave as much doubt after a week as after an hour.
        sides = contrast(unit_totals.filter(pl.col("period") >= start), tested, limit_busiest=True)
        if sides.fewest_units >= FEWEST_UNITS and sides.control["capped"].sum() > 0:
            change, log_evidence = _evidence_of_loss(sides, least_share)
            margin = log_evidence + math.log(allowance)
            losses.append(RevenueLoss(start, change, margin, exploring=EXPLORE in tested))
    return max(losses, key=lambda loss: loss.margin, default=None)


def running_tests(now: datetime) -> Iterator[tuple[datetime, float]]:
    """When each began, and its share of the false alarm rate."""
    for scale in SCALES:
        tests = math.ceil(HORIZON / scale) + RUNNING
        for age in range(RUNNING):
            yield now - (now - EPOCH) % scale - age * scale, 1 / (len(SCALES) * tests)


def _evidence_of_loss(sides: Contrast, least_share: float) -> tuple[float, float]:
    """The relative change in revenue per request, and the log likelihood ratio for a loss.

    A loss is to earn less than `least_share` of what control does.
    """
    treated, treated_variance = _rate(sides.treated)
    control, control_variance = _rate(sides.control)
    # A small arm that has missed the rare large sales looks both poor and steady. Without a
    # loss its units would vary as control's do, so it is taken to vary at least that much.
    borrowed = control_variance * sides.control.height / sides.treated.height
    variance = max(control_variance + max(treated_variance, borrowed), (1e-6 * control) ** 2)
    information = (TYPICAL_LOSS * control) ** 2 / variance
    shortfall = least_share * control - treated
    score = shortfall * math.sqrt(information / (1 + information) / variance)
    log_ratio = (score**2 - math.log1p(information)) / 2 + math.log(2) + special.log_ndtr(score)
    return treated / control - 1, float(log_ratio)


def _rate(side: pl.DataFrame) -> tuple[float, float]:
    """Capped revenue per request and its variance, by the delta method over units."""
    revenue, requests = (side[name].to_numpy() for name in ("capped", "requests"))
    rate = revenue.sum() / requests.sum()
    return float(rate), float(np.square(revenue - rate * requests).sum() / requests.sum() ** 2)
