"""Logistic regression on one input."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from floorcast.arrays import Flags, Floats

Pair = tuple[float, float]
Bounds = tuple[float | None, float | None]


def fit_logistic(
    values: Floats,
    happened: Flags,
    start: Pair,
    bounds: tuple[Bounds, Bounds],
    prior_spread: float = np.inf,
) -> Pair:
    """The slope and the intercept, within `bounds` and under a normal prior around `start`."""
    inputs = np.column_stack([values, np.ones(len(values))])

    def loss(fitted: Floats) -> tuple[float, Floats]:
        odds, pull = inputs @ fitted, (fitted - start) / prior_spread
        value = np.logaddexp(0, odds).sum() - odds[happened].sum() + pull @ pull / 2
        return value, inputs.T @ (expit(odds) - happened) + pull / prior_spread

    slope, intercept = minimize(loss, start, jac=True, bounds=bounds).x
    return float(slope), float(intercept)
