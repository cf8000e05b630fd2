"""Whether the reports of a period, which are fewer than was priced, are a fair sample of it.

A fair sample has the same share of each arm, and about the unsold share that the model expected.
When the reports of one side are missing, the other side is there in full, and the arms that fail
more often are short by another amount.
"""

import math
from typing import NamedTuple

import numpy as np

from floorcast import chance
from floorcast.arrays import Floats

# Any reporter loses a few.
COMPLETE = 0.99
# Nobody takes a sample this large on purpose.
NEARLY_COMPLETE = 0.9
# Of the log odds of failing: what a model may be wrong by, and what no model is wrong by.
TOLERANCE, GROSS = 0.15, math.log(5)
# A difference is real at this many standard errors, or if chance gives it this seldom.
ERRORS, CHANCE = 3, 0.001
# Impressions go missing by the request, not one by one, which widens chance by about this much.
CLUSTERING = 2
# Arms whose reported shares are closer than this cannot bias a comparison by much.
SMALLEST_GAP = 0.005
LOSSES_MISSING, WINS_MISSING = "losses are missing", "wins are missing"
ARMS_DIFFER = "the arms are not reported alike"


class ArmCounts(NamedTuple):
    """An entry for each arm. `in_experiment` is 0 for the rows that have none."""

    priced: Floats
    # Those priced with a failure rate, and the sum of those rates.
    forecast: Floats
    expected_unsold: Floats
    reported: Floats
    sold: Floats
    in_experiment: Floats


def is_complete(counts: ArmCounts) -> bool:
    return bool(counts.reported.sum() >= COMPLETE * counts.priced.sum())


def bias_in(counts: ArmCounts) -> str | None:
    """Why the reports are no fair sample, or None if nothing shows that."""
    priced, forecast, expected, reported, sold, _ = (float(each.sum()) for each in counts)
    arms = ArmCounts(
        *np.array(counts)[:, counts.in_experiment * counts.priced * counts.reported > 0]
    )
    unsold = arms.reported - arms.sold
    unevenness = _unevenness(arms.reported, arms.priced)
    differ = (
        len(arms.priced) > 1
        and np.ptp(np.minimum(arms.reported / arms.priced, 1)) > SMALLEST_GAP
        and chance.of_pearson(unevenness, len(arms.priced) - 1) < CHANCE
    )
    if is_complete(counts) or forecast < priced / 2 or not 0 < expected < forecast:
        return ARMS_DIFFER if differ else None

    failure = expected / forecast
    unsold_share = math.log((reported - sold + 0.5) / (failure * priced + 0.5))
    sold_share = math.log((sold + 0.5) / ((1 - failure) * priced + 0.5))
    odds = unsold_share - sold_share
    surprise = reported - sold - failure * reported
    clear = abs(surprise) > ERRORS * math.sqrt(reported * failure * (1 - failure))
    side = LOSSES_MISSING if odds < 0 else WINS_MISSING
    # A bad model or a market that has moved can mimic that, but then the arms are short alike.
    short, full = (unsold, arms.sold) if odds < 0 else (arms.sold, unsold)
    alike = _unevenness(short, np.maximum(arms.priced - full, 1)) > unevenness + ERRORS**2
    if clear and ((abs(odds) > GROSS and not alike) or (differ and abs(odds) > TOLERANCE / 2)):
        return side
    if differ and reported > NEARLY_COMPLETE * priced:
        return ARMS_DIFFER
    other_side_is_full = abs(max(unsold_share, sold_share)) < abs(odds) / 3
    return side if clear and abs(odds) > TOLERANCE and other_side_is_full and not alike else None


def one_arm_is_short(counts: ArmCounts) -> bool:
    """Whether the arms but one are complete. Wins that were lost on the way would show in all."""
    arms = (counts.in_experiment * counts.priced) > 0
    short = arms & (counts.reported < COMPLETE * counts.priced)
    return bool(short.sum() == 1 and counts.sold[arms & ~short].any())


def _unevenness(hits: Floats, trials: Floats) -> float:
    """Pearson's statistic for the arms having one share of hits."""
    if not hits.sum():
        return 0
    share = hits.sum() / trials.sum()
    variance = CLUSTERING * trials * share * max(1 - share, 2 * (1 - COMPLETE))
    return float((np.square(hits - share * trials) / variance).sum())
