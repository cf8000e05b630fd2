"""Batch references for the online estimators.

A censored row's value is a bound, which the real one lies below. At least one row must be
uncensored. Survival methods expect the opposite censoring, so they walk the values downwards.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

from floorcast.arrays import Flags, Floats
from floorcast.replay.forecasts import AdditiveHazards, Normal, mills_ratio

# Just enough of a penalty to give constant or repeated features one answer.
RIDGE = 1e-4
# With fewer rows at risk than this for each feature, Aalen's increments are noise.
AT_RISK_PER_FEATURE = 3


@dataclass(frozen=True)
class Tobit:
    weights: Floats
    spread: float

    @classmethod
    def fit(cls, features: Floats, values: Floats, censored: Flags) -> Tobit:
        """Newton's method on Olsen's (weights / spread, 1 / spread), where the loss is convex."""
        rows = np.column_stack([-features, values])
        bounded, exact = rows[censored], rows[~censored]
        squares = exact.T @ exact + RIDGE * np.eye(rows.shape[1])
        last = np.eye(rows.shape[1])[-1]

        def loss(point: Floats) -> float:
            if point[-1] <= 0:
                return np.inf
            seen = len(exact) * np.log(point[-1]) - point @ squares @ point / 2
            return float(-seen - special.log_ndtr(bounded @ point).sum())

        def gradient(point: Floats) -> Floats:
            seen = len(exact) / point[-1] * last - squares @ point
            return np.asarray(-seen - mills_ratio(bounded @ point) @ bounded)

        def hessian(point: Floats) -> Floats:
            z = bounded @ point
            ratio = mills_ratio(z)
            seen = squares + np.diag(len(exact) / point[-1] ** 2 * last)
            return np.asarray(seen + (bounded.T * ratio * (z + ratio)) @ bounded)

        best = optimize.minimize(loss, last, method="trust-exact", jac=gradient, hess=hessian).x
        return cls(best[:-1] / best[-1], 1 / best[-1])

    def forecast(self, features: Floats) -> Normal:
        return Normal(features @ self.weights, np.full(len(features), self.spread))


@dataclass(frozen=True)
class KaplanMeier:
    steps: Floats
    chances_below: Floats

    @classmethod
    def fit(cls, values: Floats, censored: Flags) -> KaplanMeier:
        curve = stats.ecdf(stats.CensoredData.right_censored(-values, censored)).sf
        return cls(-curve.quantiles[::-1], curve.probabilities[::-1])

    def forecast(self, features: Floats) -> AdditiveHazards:
        hazards = -np.log(np.maximum(self.chances_below, np.finfo(float).tiny))
        return AdditiveHazards(self.steps, hazards[:, None], np.ones((len(features), 1)))


@dataclass(frozen=True)
class Aalen:
    steps: Floats
    hazards: Floats

    @classmethod
    def fit(cls, features: Floats, values: Floats, censored: Flags) -> Aalen:
        """At each value, regress "it is this" on the features of the rows known to be no higher."""
        order = np.argsort(values)
        x, width = features[order], features.shape[1]
        steps, starts = np.unique(values[order], return_index=True)
        events = np.add.reduceat(x * ~censored[order, None], starts)
        squares = np.add.reduceat(x[:, :, None] * x[:, None, :], starts).cumsum(axis=0)
        increments = np.linalg.solve(squares + RIDGE * np.eye(width), events[..., None])[..., 0]
        at_risk = np.append(starts[1:], len(values))
        increments[at_risk < AT_RISK_PER_FEATURE * width] = 0
        return cls(steps, increments[::-1].cumsum(axis=0)[::-1])

    def forecast(self, features: Floats) -> AdditiveHazards:
        return AdditiveHazards(self.steps, self.hazards, features)
