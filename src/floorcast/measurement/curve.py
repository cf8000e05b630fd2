"""Fits the revenue curve that a first-price model sets its floors by."""

import numpy as np
from scipy.special import softmax

from floorcast.measurement.explored import Draws
from floorcast.measurement.regression import Prior, Regression
from floorcast.model_store.revenue_curve import KNOTS, RevenueCurve

# Each account of the market, with its share of belief before any row is seen. Most of that is on
# accounts under which a floor is as likely to gain as to lose, so that few rows move no floor.
ACCOUNTS = {
    # Bids stay as they are, or nearly.
    Prior(1, 0.01, 0.02, 0): 0.05,
    **{Prior(1, 0.1, 0.2, own): 0.025 for own in (0.02, 0.1)},
    **{Prior(0.3, 0.6, bend, own): 0.1 for bend in (0.4, 0.8, 1.6) for own in (0.03, 0.1, 0.25)},
}
# A floor has been tried often if this many explored floors were higher.
ROWS_ABOVE = 100


def fit_revenue_curve(draws: Draws) -> RevenueCurve:
    """The mean over ACCOUNTS, by how well each explains the draws. Disagreement adds doubt."""
    regression = Regression(draws)
    fits = [regression.fit(prior) for prior in ACCOUNTS]
    belief = softmax(np.log(list(ACCOUNTS.values())) + [fit.log_evidence for fit in fits])
    weights = np.einsum("a,aci->ci", belief, [fit.weights for fit in fits])
    apart = np.array([fit.weights - weights for fit in fits])
    covariances = np.einsum("a,acij->cij", belief, [fit.covariances() for fit in fits])
    covariances += np.einsum("a,aci,acj->cij", belief, apart, apart)

    # The draws show only differences between floors. The level comes from what the rows earned.
    missed = draws.revenue - np.einsum("ri,ri->r", draws.terms, weights[regression.curves])
    weights[:, : len(KNOTS)] += missed.mean()
    highest = np.quantile(draws.floors, 1 - np.clip(ROWS_ABOVE / len(draws.floors), 0.005, 0.25))
    return RevenueCurve(regression.placements, weights, covariances, np.array(highest))
