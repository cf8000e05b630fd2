"""Bayesian regression of revenue on a curve's terms, with a curve for each large placement.

The weights of a placement are shared weights plus its own. Both are a priori smooth in the floor:
integrated Brownian motion, whose posterior mean is a cubic smoothing spline.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from floorcast.arrays import Floats, Indices
from floorcast.measurement.explored import FEWEST_PLACEMENT_ROWS, Draws
from floorcast.model_store.revenue_curve import FIXED_BIDS_TERM, HEADER_BID_TERM, KNOTS, TERMS

MOST_PLACEMENTS = 200
# The standard deviation of the slope at a floor of zero, for a bend of 1.
START_SLOPE = 0.1
# How large the weights of any further set of terms are a priori, against the first set's.
FURTHER_SETS = 0.5


class Prior(NamedTuple):
    """Two means, and standard deviations."""

    # The mean weight of what the bids would earn if they stayed.
    fixed_bids: float
    # Of those two weights.
    spread: float
    # Of the change in slope over one price level: for all placements, and for each alone.
    bend: float
    own_bend: float
    # The mean weight of the header bid's term.
    header_bid: float = 1


@dataclass(frozen=True)
class Posterior:
    """Each array has an entry for each curve, but for `shared`."""

    weights: Floats
    own: Floats
    # The covariance of the shared weights, and how each curve's follow them.
    shared: Floats
    following: Floats
    log_evidence: float

    def covariances(self) -> Floats:
        return np.asarray(self.own + self.following @ self.shared @ self.following.mT)


class Regression:
    """The draws may have further sets of TERMS, each multiplied by something about the row."""

    def __init__(self, draws: Draws) -> None:
        self._draws = draws
        counts = pl.Series("placement", draws.placements).value_counts()
        counts = counts.filter(pl.col("count") >= FEWEST_PLACEMENT_ROWS)
        largest = counts.sort("count", "placement", descending=True).head(MOST_PLACEMENTS)
        self.placements: NDArray[np.uint64] = np.sort(largest["placement"].to_numpy())
        self.curves = self.curves_of(draws.placements)
        width = draws.terms.shape[1]
        self._squares = np.zeros((len(self.placements) + 1, width, width))
        self._products = np.zeros(self._squares.shape[:2])
        for curve in np.unique(self.curves):
            terms = draws.random_terms[rows := self.curves == curve]
            self._squares[curve] = terms.T @ terms / draws.noise
            self._products[curve] = terms.T @ draws.random_revenue[rows] / draws.noise

    def curves_of(self, placements: NDArray[np.uint64]) -> Indices:
        """The last curve is that of all the small placements."""
        own = np.isin(placements, self.placements)
        return np.where(own, np.searchsorted(self.placements, placements), len(self.placements))

    def fit(self, prior: Prior) -> Posterior:
        same = np.eye(self._squares.shape[1])
        mean = prior.fixed_bids * same[FIXED_BIDS_TERM] + prior.header_bid * same[HEADER_BID_TERM]
        mean = np.broadcast_to(mean, self._products.shape)
        one_set = _smooth(prior.bend)
        for term in (FIXED_BIDS_TERM, HEADER_BID_TERM):
            one_set[term, term] = prior.spread**2
        sizes = np.diag([1] + [FURTHER_SETS**2] * (len(same) // TERMS - 1))
        shared_prior, own_prior = (
            np.kron(sizes, each) for each in (one_set, _smooth(prior.own_bend))
        )
        surprise = self._products - np.einsum("cij,cj->ci", self._squares, mean)
        # Each curve's own weights are integrated out, which leaves a regression for the shared.
        following = np.asarray(np.linalg.inv(same + own_prior @ self._squares), np.float64)
        own, pull = following @ own_prior, np.einsum("cji,cj->i", following, surprise)
        spread = same + shared_prior @ (self._squares @ following).sum(axis=0)
        shared = np.linalg.solve(spread, shared_prior)
        own_change = np.einsum("cij,cj->ci", own, surprise)
        explained = (mean * (self._products + surprise) + surprise * own_change).sum()
        explained += pull @ shared @ pull
        cost = np.linalg.slogdet(spread)[1] - np.linalg.slogdet(following)[1].sum()
        weights = mean + following @ (shared @ pull) + own_change
        return Posterior(weights, own, shared, following, float(explained - cost) / 2)

    def total(self, posterior: Posterior, sums: Floats) -> tuple[float, float]:
        """The mean and the variance of `sums`, [curves, terms], times the weights."""
        draws, following = self._draws, posterior.following
        shared = posterior.shared @ np.einsum("ci,cij->j", sums, following)
        pull = np.einsum("cij,cj->ci", posterior.own, sums) + following @ shared
        # The rows that bear most on this total may be noisier than the rest, as at high floors.
        bearing = np.square(np.einsum("ri,ri->r", draws.random_terms, pull[self.curves]))
        fitted = np.einsum("ri,ri->r", draws.random_terms, posterior.weights[self.curves])
        luck = np.square(draws.random_revenue - fitted)
        extra = bearing @ (luck / max(luck.mean(), 1e-12) - 1) / draws.noise
        return float((sums * posterior.weights).sum()), float((sums * pull).sum() + max(extra, 0))


def _smooth(bend: float) -> Floats:
    """The prior covariance of the hats. Curves bend less at high floors, where little sells."""
    at, covariance = np.log1p(KNOTS), np.zeros((TERMS, TERMS))
    low, high = np.minimum.outer(at, at), np.maximum.outer(at, at)
    covariance[: len(at), : len(at)] = low**2 * (3 * high - low) / 6 + START_SLOPE**2 * low * high
    return bend**2 * covariance
