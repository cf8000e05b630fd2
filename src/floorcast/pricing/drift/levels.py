"""Learns how far log prices have moved: overall, for each publisher and for each placement.

A shared level moves only by what three or more of its members agree on, so that no one of them can
move the others. What is left of a member's move goes to its own level.
"""

from typing import NamedTuple

import numpy as np

from floorcast.arrays import Floats, Indices
from floorcast.pricing._drift import LEVEL_COLUMNS, OVERALL_KEY

KEY, PUBLISHER, SHIFT, UPDATED_AT, MEAN, WEIGHT = map(
    LEVEL_COLUMNS.index, ("key", "publisher", "shift", "updated_at", "mean", "weight")
)
# Callers choose the keys, so their number is bounded. The busiest are kept.
MOST_LEVELS = 16_384
# With fewer members than this, one of them could move the level that all share.
FEWEST_VOTERS = 3
# A member this far from the shared level says nothing more about it.
OWN_WAY = 0.25
# A vote counts if it is within this many standard errors of the median, and this much more.
AGREEMENT_ERRORS, AGREEMENT_SLACK = 3, 0.05
# After this many half-lives a level is forgotten.
HALF_LIVES = 10
# Replicas share their levels, and their clocks may differ by this much.
CLOCK_SLACK_SECONDS = 60


class Tier(NamedTuple):
    """Weights are precisions of a log price. An outcome has about 2."""

    first_weight: float
    most_weight: float
    # A mean within the root of this many standard errors of 0 shifts nothing.
    doubt: float


SHARED = Tier(first_weight=250, most_weight=500, doubt=0)
OWN = Tier(first_weight=100, most_weight=900, doubt=3)


class Readings(NamedTuple):
    """For each placement, what some outcomes say that its whole shift should be."""

    placement: Floats
    publisher: Floats
    shift: Floats
    weight: Floats


def updated(
    levels: Floats, readings: Readings, now: float, half_life: float, bound: float
) -> Floats:
    publishers, group = np.unique(readings.publisher, return_inverse=True)
    keys = np.concatenate([[OVERALL_KEY], publishers, readings.placement])
    touched = _faded(levels, keys, now, half_life)
    overall, by_publisher, own = np.split(touched, [1, 1 + len(publishers)])
    own[:, PUBLISHER] = readings.publisher
    for part, tier in ((overall, SHARED), (by_publisher, SHARED), (own, OWN)):
        part[:, WEIGHT] = np.maximum(part[:, WEIGHT], tier.first_weight)

    votes = readings.shift - own[:, SHIFT]
    weights = readings.weight * (np.abs(own[:, SHIFT]) < OWN_WAY)
    agreed, support = _agreement(group, votes, weights)
    if len(publishers) >= FEWEST_VOTERS:
        whole = np.bincount(group, weights).astype(float)
        mean = np.bincount(group, weights * votes) / np.maximum(whole, 1e-9)
        votes = np.where(support > 0, agreed, mean) - by_publisher[:, SHIFT]
        weights = whole * (np.abs(by_publisher[:, SHIFT]) < OWN_WAY)
        _move(overall, *_agreement(np.zeros(len(votes), np.int64), votes, weights), SHARED, bound)
    _move(by_publisher, agreed - overall[0, SHIFT], support, SHARED, bound)
    shared = (overall[0, SHIFT] + by_publisher[group, SHIFT]).clip(-bound, bound)
    _move(own, readings.shift - shared, readings.weight, OWN, bound)

    both = np.concatenate([touched, current(levels, now, half_life)])
    both = both[np.unique(both[:, KEY], return_index=True)[1]]
    if len(both) > MOST_LEVELS:
        worth = both[:, WEIGHT] * np.exp2((both[:, UPDATED_AT] - now) / half_life)
        both = both[np.sort(np.argsort(-worth)[:MOST_LEVELS])]
    return both


def current(levels: Floats, now: float, half_life: float) -> Floats:
    """Without those that have faded away, or were learned by a clock that was ahead."""
    age = now - levels[:, UPDATED_AT]
    return np.asarray(levels[(age > -CLOCK_SLACK_SECONDS) & (age < HALF_LIVES * half_life)])


def typical_shift(levels: Floats, now: float, half_life: float) -> float:
    """The median over placements of the whole shift, with more weight on the busy ones."""
    placements = levels[levels[:, PUBLISHER] > 0]
    overall, by_publisher, own = (
        _faded(levels, keys, now, half_life)
        for keys in (np.full(1, OVERALL_KEY), placements[:, PUBLISHER], placements[:, KEY])
    )
    shifts = overall[0, SHIFT] + by_publisher[:, SHIFT] + own[:, SHIFT]
    if not own[:, WEIGHT].any():
        return float(overall[0, SHIFT])
    return float(np.quantile(shifts, 0.5, weights=own[:, WEIGHT], method="inverted_cdf"))


def _faded(levels: Floats, keys: Floats, now: float, half_life: float) -> Floats:
    """The level of each key as it stands now, which is zeros for a new one."""
    found = np.zeros((len(keys), len(LEVEL_COLUMNS)))
    if len(levels):
        nearest = levels.take(levels[:, KEY].searchsorted(keys), axis=0, mode="clip")
        found = nearest * (nearest[:, KEY] == keys)[:, None]
    kept = np.exp2(-np.abs(now - found[:, UPDATED_AT]) / half_life)
    found[:, SHIFT] *= kept
    found[:, MEAN] *= kept
    found[:, WEIGHT] *= kept * kept
    found[:, KEY], found[:, UPDATED_AT] = keys, now
    return found


def _move(levels: Floats, reading: Floats, weight: Floats, tier: Tier, bound: float) -> None:
    # A large batch displaces as much of the past as it would have one outcome at a time.
    total = levels[:, WEIGHT] * np.exp(-weight / (2 * tier.most_weight)) + weight
    mean = (levels[:, MEAN] + weight / total * (reading - levels[:, MEAN])).clip(-bound, bound)
    levels[:, MEAN], levels[:, WEIGHT] = (
        mean,
        np.minimum(levels[:, WEIGHT] + weight, tier.most_weight),
    )
    levels[:, SHIFT] = mean * np.maximum(1 - tier.doubt / np.maximum(total * mean**2, 1e-9), 0)


def _agreement(group: Indices, votes: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """For each group, the mean of the votes near its median, and their weight.

    No vote weighs more than the group's third heaviest.
    """
    sizes = np.bincount(group)
    third = np.cumsum(sizes) - sizes + FEWEST_VOTERS - 1
    most = weights[np.lexsort((-weights, group))].take(third, mode="clip")
    capped = np.minimum(weights, (most * (sizes >= FEWEST_VOTERS))[group])
    order, totals = np.lexsort((votes, group)), np.bincount(group, capped)
    middle = np.cumsum(capped[order]).searchsorted(np.cumsum(totals) - totals / 2)
    beyond = np.abs(votes - votes[order].take(middle, mode="clip")[group]) - AGREEMENT_SLACK
    capped *= beyond * np.sqrt(weights) <= AGREEMENT_ERRORS
    support = np.bincount(group, capped).astype(float)
    return np.bincount(group, capped * votes) / np.maximum(support, 1e-9), support
