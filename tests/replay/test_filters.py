import numpy as np
import pytest
from scipy import stats
from scipy.integrate import trapezoid

from floorcast.replay._filters import (
    CensoredKalman,
    KalmanRegression,
    RecursiveLeastSquares,
    TruncatedGaussian,
)
from floorcast.replay.batch import Tobit
from tests.replay.censored_rows import SPREAD, WEIGHTS, censored_rows


@pytest.mark.parametrize("forgetting", [1.0, 0.98])
def test_recursive_least_squares_is_batch_least_squares_on_the_uncensored_rows(forgetting):
    features, values, censored = censored_rows(500)
    estimator = RecursiveLeastSquares(3, forgetting)
    estimator.run(features, values, censored)
    x, y = features[~censored], values[~censored]
    root = np.sqrt(forgetting ** np.arange(len(y))[::-1])
    prior = root[0] * np.eye(3) / np.sqrt(10)
    expected = np.linalg.lstsq(np.vstack([x * root[:, None], prior]), [*(y * root), 0, 0, 0])[0]
    assert estimator.weights == pytest.approx(expected, abs=1e-3 if forgetting < 1 else 1e-10)


def test_kalman_regression_without_drift_is_batch_least_squares():
    features, values, censored = censored_rows(20_000)
    estimator = KalmanRegression(3, 1, 0)
    estimator.run(features, values, censored)
    expected, squares, *_ = np.linalg.lstsq(features[~censored], values[~censored])
    assert estimator.weights == pytest.approx(expected, abs=2e-3)
    assert estimator.noise == pytest.approx(squares[0] / (~censored).sum(), rel=0.02)


@pytest.mark.parametrize("bound", [-20.0, -1.0, 4.0])
def test_a_censored_update_matches_the_integrated_posterior(bound):
    estimator = CensoredKalman(1, 1, 0)
    weight = np.linspace(-30, 30, 20_001)
    density = stats.norm.pdf(weight, 0, np.sqrt(10)) * stats.norm.cdf(bound - 2 * weight)
    density /= trapezoid(density, weight)
    mean = trapezoid(weight * density, weight)
    estimator.run(np.array([[2.0]]), np.array([bound]), np.array([True]))
    assert estimator.weights[0] == pytest.approx(mean)
    variance = trapezoid((weight - mean) ** 2 * density, weight)
    assert estimator.covariance[0, 0] == pytest.approx(variance)


def test_the_censored_filter_finds_tobits_answer_where_the_plain_one_is_biased():
    rows = censored_rows(30_000)
    aware, plain = CensoredKalman(3, 0.9999, 1e-9), KalmanRegression(3, 0.9999, 1e-9)
    aware.run(*rows), plain.run(*rows)
    tobit = Tobit.fit(*rows)
    assert aware.weights == pytest.approx(tobit.weights, abs=0.01)
    assert np.sqrt(aware.noise) == pytest.approx(tobit.spread, rel=0.02)
    assert plain.weights[0] > tobit.weights[0] + 0.1


def test_the_truncated_gaussian_keeps_discounted_sums_of_expected_moments():
    features, values, censored = censored_rows(60)
    means, spreads = TruncatedGaussian(0.9).run(features, values, censored)
    total, squares, count = 0.0, 1.0, 1.0
    for row, value in enumerate(values):
        mean, spread = total / count, np.sqrt(squares / count)
        assert (means[row], spreads[row]) == pytest.approx((mean, spread))
        variance = 0
        if censored[row]:
            value, variance = stats.truncnorm.stats(-np.inf, (value - mean) / spread, mean, spread)
        total, count = 0.9 * total + value, 0.9 * count + 1
        squares = 0.9 * squares + (value - mean) ** 2 + variance


def test_the_censored_filter_follows_a_fall_in_prices():
    features, values, censored = censored_rows(5000)
    estimator = CensoredKalman(3, 0.999, 1e-6)
    estimator.run(features, values, censored)
    estimator.run(features, values - 0.5, censored)
    assert estimator.weights[0] == pytest.approx(WEIGHTS[0] - 0.5, abs=0.07)


@pytest.mark.parametrize(
    "estimator",
    [
        TruncatedGaussian(0.999),
        RecursiveLeastSquares(5, 0.999),
        KalmanRegression(5, 0.999, 1e-6),
        CensoredKalman(5, 0.999, 1e-6),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_ten_million_updates_end_where_the_first_ones_did(estimator):
    features, values, censored = censored_rows(100_000)
    # One feature is dead and one is a copy. On the way, nothing sells, and then nothing varies.
    features = np.column_stack([features, np.zeros(len(values)), features[:, 1]])
    first = estimator.run(features, values, censored)
    for lap in range(99):
        lap_values = np.ones_like(values) if 40 <= lap < 50 else values
        last = estimator.run(features, lap_values, censored | (20 <= lap < 30))
        assert np.isfinite(last).all()
    assert np.abs(np.subtract(last, first))[:, -1000:].max() < 0.1 * SPREAD
    if hasattr(estimator, "covariance"):
        assert 0 < np.linalg.eigvalsh(estimator.covariance).min() < estimator.covariance.max() < 21


@pytest.mark.parametrize(
    ("features", "values"), [([[1.0]], [1.0]), ([[1.0, 1]], [1.0, 2]), ([[1.0, 1]], [np.nan])]
)
def test_rows_that_do_not_fit_are_refused(features, values):
    with pytest.raises(ValueError, match="features"):
        CensoredKalman(2, 1, 0).run(np.array(features), np.array(values), np.array([False]))
