"""How a part's settled worth changes with its floor, as held steps have shown it.

Floors are in price levels, so that all cells teach one curve. Its slope is the change in the log of
the worth, and is a priori smooth in the floor. Only the random part of a change in floor counts.
"""

from typing import NamedTuple

import numpy as np

from floorcast.arrays import Floats, Indices
from floorcast.model_store.climb import SLOPE_KNOTS

# A priori, slopes are about this steep for a bidder, and stay alike over this span of floors.
STEEPNESS, SMOOTHNESS = 0.8, 0.6
# The single floor's worth is all the revenue, so it moves less with the floor than a bidder's does.
SINGLE_STEEPNESS = 0.4
# This share of the variance of a bidder's slopes is its own, and the rest is that of its kind.
OWN_SHARE = 0.15
# Standard deviations of the log worth from one round to the next: of one cell's, and of all cells'.
CELL_DRIFT, COMMON_DRIFT = 0.02, 0.3
# A slow learner, and its rivals, are still answering a step when the round ends. So a raise of 1%
# is also taken to pay while its first days cost less than this many percent of the worth. In
# simulated markets, raises stop being repaid about there. Floors below the second count as that.
REPAID_ELASTICITY, REPAID_FROM = 0.28, 0.6
# A floor can only lose money from a bidder that answers it neither at once nor later. So where none
# of that has been seen, the slope is expected to be this share of the steepness below zero.
IDLE_LEAN = 0.5
# A floor moves only for a gain of more than this many standard errors.
CAUTION = 0.6
# Floors are compared at this many points of the range that they may move in.
TRIED_MOVES = 25


class Change(NamedTuple):
    """From one round to the next, for each cell that has readings in both."""

    # [cells, 2]: by the round's first days, and by its last.
    worths: Floats
    variances: Floats
    # [rounds, cells]: the floor without its step, and that step.
    centres: Floats
    steps: Floats


def steepness_of(part: int) -> float:
    return STEEPNESS if part else SINGLE_STEEPNESS


def _hats(floors: Floats) -> Floats:
    """[..., SLOPE_KNOTS]: the weights that read a curve at these floors."""
    return np.stack([np.interp(floors, SLOPE_KNOTS, each) for each in np.eye(len(SLOPE_KNOTS))], -1)


def evidence_of(change: Change, steepness: float) -> tuple[Floats, Floats]:
    """A precision for the slopes, and that times their mean."""
    before, after = (
        _areas(change.centres + change.steps) - _areas(change.centres - change.steps)
    ) / 2
    design, moves = after - before, change.centres[1] - change.centres[0]
    own = change.variances + CELL_DRIFT**2 + (steepness * (moves - moves.mean()) / 3) ** 2
    # What all cells share, and whatever follows from the moves that were not random.
    shared = np.column_stack([np.full(len(moves), COMMON_DRIFT), steepness * moves])
    shared_noise = shared @ shared.T
    everything = np.diag(own) + shared_noise + design @ _prior(steepness) @ design.T
    surprise = change.worths[:, 1] @ np.linalg.solve(everything, change.worths[:, 1]) / len(own)
    weighted = np.linalg.solve(np.diag(own * max(surprise, 1)) + shared_noise, design)
    return design.T @ weighted, weighted.T @ change.worths


class Slopes:
    """One part's. Those of its kind share a curve, and each differs from that by its own."""

    def __init__(
        self, precisions: Floats, pulls: Floats, part: int, kinds: Indices, patience: float
    ) -> None:
        """`patience` is from 0, for a part that remembers nothing, to 1 for one that learns."""
        prior, same = _prior(steepness_of(part)), np.eye(len(SLOPE_KNOTS))
        own, others = OWN_SHARE * prior, (kinds == kinds[part]) & (np.arange(len(kinds)) != part)
        blur = np.linalg.inv(same + precisions[others] @ own)
        shared = np.linalg.solve(
            same + (prior - own) @ (blur @ precisions[others]).sum(axis=0), prior - own
        )
        mean, prior = shared @ np.einsum("pij,pjk->ik", blur, pulls[others]), shared + own
        if kinds[part] == 0:
            mean = mean - IDLE_LEAN * STEEPNESS * np.minimum(SLOPE_KNOTS, 1)[:, None] ** 2
        self._covariance = np.linalg.solve(same + prior @ precisions[part], prior)
        early, late = (mean + self._covariance @ (pulls[part] - precisions[part] @ mean)).T
        repaid = early + patience * REPAID_ELASTICITY / np.maximum(SLOPE_KNOTS, REPAID_FROM)
        self._mean = np.maximum(late, repaid) if patience else late

    def score(self, floors: Floats, weights: Floats) -> float:
        """The weighted mean slope at these floors, in standard errors."""
        mix = weights @ _hats(floors)
        return float(mix @ self._mean / np.sqrt(mix @ self._covariance @ mix + 1e-18))

    def best_moves(self, floors: Floats, lowest: Floats, highest: Floats) -> tuple[Floats, Floats]:
        """For each cell, the floor whose gain is largest beyond doubt, and that gain."""
        tried = np.column_stack([floors, np.linspace(lowest, highest, TRIED_MOVES, axis=1)])
        changes = _areas(tried) - _areas(floors)[:, None]
        errors = np.sqrt(np.einsum("cmi,ij,cmj->cm", changes, self._covariance, changes).clip(0))
        gains = changes @ self._mean - CAUTION * errors
        best = np.arange(len(floors)), gains.argmax(axis=1)
        return tried[best], gains[best]


def _prior(steepness: float) -> Floats:
    # A floor of nothing turns nobody away and lifts no bid, so the curve starts flat.
    sizes = steepness * np.clip(SLOPE_KNOTS / 0.5, 0.05, 1)
    alike = np.exp(-0.5 * (np.subtract.outer(SLOPE_KNOTS, SLOPE_KNOTS) / SMOOTHNESS) ** 2)
    return np.asarray(np.outer(sizes, sizes) * alike)


def _areas(floors: Floats) -> Floats:
    """[..., SLOPE_KNOTS]: the weights that add a curve up from 0 to these floors."""
    grid = np.linspace(0, 4 * SLOPE_KNOTS[-1], 1500)
    sums = (_hats(grid).cumsum(axis=0) * grid[1]).T
    return np.stack([np.interp(floors, grid, each) for each in sums], -1)
