"""Each loss against a calculation that shares no code with it."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from lifelines import CoxPHFitter, KaplanMeierFitter
from scipy import integrate, optimize, special, stats

from floorcast.training.models.baselines import (
    lower_bounds,
    normal_errors,
    objective_variables,
    survival,
)
from floorcast.training.models.baselines.price_only import KaplanMeierCurve, ObservedReserve

ROWS, RISKS = 60, np.array([0.1, 0.4], np.float32)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def tensor(values):
    values = np.asarray(values)
    return tf.constant(values if values.dtype == bool else values.astype(np.float32))


def tensors(**columns):
    return {name: tensor(values) for name, values in columns.items()}


@pytest.mark.parametrize(
    ("name", "shape", "law"),
    [
        ("weibull", 0.2, lambda scale: stats.weibull_min(0.2, scale=scale)),
        ("weibull", 1.5, lambda scale: stats.weibull_min(1.5, scale=scale)),
        ("exponential", 1.0, lambda scale: stats.expon(scale=scale)),
        ("log-logistic", 2.5, lambda scale: stats.fisk(2.5, scale=scale)),
    ],
)
def test_survival_loss(name, shape, law, rng):
    scale, price, header, weight, header_weight = rng.uniform(0.3, 3, (5, ROWS))
    sold, seen = rng.random((2, ROWS)) < 0.6
    bid = law(scale)
    sale = np.where(seen, np.log(bid.pdf(price) * price), bid.logsf(price))
    main = np.where(sold, sale, bid.logcdf(price))
    loose = np.where(sold, bid.logcdf(header), bid.logsf(header))
    labels = tensors(
        sold=sold,
        seen=seen,
        log_prices=np.log([price, header]).T,
        weight=weight,
        header_weight=header_weight,
    )
    loss = survival.survival_loss(name, tensor(np.log(scale)[:, None]), tensor(shape), labels)
    assert float(loss) == pytest.approx(-np.mean(weight * (main + header_weight * loose)), 1e-4)


def test_pairwise_products(rng):
    vectors = rng.normal(size=(3, 5, 4))
    expected = [sum(a @ b for a, b in combinations(row, 2)) for row in vectors]
    assert survival.pairwise_products(tensor(vectors))[:, 0].numpy() == pytest.approx(
        expected, 1e-4
    )


def test_kaplan_meier_baseline(rng):
    prices, failed, at = rng.integers(1, 20, 300) / 4, rng.random(300) < 0.4, np.arange(0, 6, 0.25)
    expected = 1 - KaplanMeierFitter().fit(prices, failed).predict(at).to_numpy()
    assert KaplanMeierCurve.fit_curve(prices, failed, at) == pytest.approx(expected)


def test_kaplan_meier_recovers_a_curve_from_its_own_kind_of_censoring(rng):
    event, censor, at = rng.exponential(1, 20_000), rng.exponential(2, 20_000), np.arange(3.0)
    curve = KaplanMeierCurve.fit_curve(np.minimum(event, censor), event <= censor, at)
    assert curve == pytest.approx(stats.expon.cdf(at), abs=0.015)


def test_observed_reserve_solves_the_score_equations_and_recovers_its_parameters(rng):
    prices = rng.uniform(0, 4, 20_000)
    failed = rng.random(len(prices)) < special.expit(1.5 * prices - 2)
    inputs = np.array([np.ones(len(prices)), prices])
    best = optimize.fsolve(lambda w: inputs @ (special.expit(w @ inputs) - failed), [0, 0])
    low, high = special.logit(ObservedReserve.fit_curve(prices, failed, np.array([0.0, 1.0])))
    assert [low, high - low] == pytest.approx(best, abs=2e-3)
    assert [low, high - low] == pytest.approx([-2, 1.5], abs=0.08)


def test_quality_and_lube_losses(rng):
    price, sold = rng.normal(size=ROWS), rng.random(ROWS) < 0.7
    bounds = rng.normal([-0.5, -1.5], 0.3, (ROWS, 2))
    quality, lube, shortfalls = [], [], []
    for risk, bound in zip(RISKS, bounds[sold].T, strict=True):
        short = 1 - risk - special.expit(7 * (price[sold] - bound)).mean()
        penalty = 3 / (risk * (1 - risk)) * max(short, 0) ** 2
        quality.append(-bound[bound <= price[sold]].mean() + penalty)
        lube.append(-np.minimum(bound, price[sold]).mean() + (short > 0) * np.exp(3 * short))
        shortfalls.append(short)
    assert shortfalls[0] > 0 > shortfalls[1]
    given = tensor(bounds), tensors(sold=sold, log_price=price), RISKS, 3.0, 7.0
    assert float(lower_bounds.quality_loss(*given)) == pytest.approx(np.mean(quality), 1e-4)
    assert float(lower_bounds.lube_loss(*given)) == pytest.approx(np.mean(lube), 1e-4)


def test_cox_loss_with_ties(rng):
    hazard, price, sold = rng.normal(size=ROWS), rng.integers(0, 8, ROWS), rng.random(ROWS) < 0.6
    expected = sum(
        special.logsumexp([hazard[row], *hazard[sold & (price >= price[row])]]) - hazard[row]
        for row in np.flatnonzero(~sold)
    )
    loss = lower_bounds.cox_loss(tensor(hazard), tensors(sold=sold, log_price=price))
    assert float(loss) * ROWS == pytest.approx(expected, 1e-4)


def test_cox_loss_is_lifelines_partial_likelihood_for_one_event(rng):
    rows = pd.DataFrame({"x": rng.normal(size=ROWS), "price": rng.random(ROWS), "unsold": False})
    rows.loc[0] = [0.3, 0.4, True]
    cox = CoxPHFitter().fit(rows, "price", "unsold")
    labels = tensors(sold=~rows["unsold"].to_numpy(), log_price=rows["price"])
    loss = lower_bounds.cox_loss(tensor(cox.params_["x"] * rows["x"]), labels)
    assert float(loss) * ROWS == pytest.approx(-cox.log_likelihood_, 1e-4)


def test_left_censored_calibration(rng):
    top, floor = 2 * rng.integers(0, 20, 500), 2 * rng.integers(1, 15, 500) - 1
    places, sold = np.maximum(top, floor), top >= floor
    fitted = KaplanMeierFitter().fit_left_censoring(places, sold).cumulative_density_.iloc[:, 0]
    at = np.arange(4, 38, 2)
    # Lifelines gives P(top <= p), at the times that it saw.
    below, variance = lower_bounds.share_below(places, sold, 42)
    assert below[at + 1] == pytest.approx([fitted.asof(each) for each in at])
    reflected = stats.ecdf(stats.CensoredData.right_censored(-places, ~sold)).sf
    upper = reflected.confidence_interval(1 - 2 * stats.norm.sf(2)).high.evaluate(-at[3:-3])
    assert (below + 2 * np.sqrt(variance))[at[3:-3]] == pytest.approx(upper)


def test_normal_and_bootstrap_losses(rng):
    means, price, sold = rng.normal(size=(ROWS, 3)), rng.normal(size=ROWS), rng.random(ROWS) < 0.7
    noise, draws = rng.uniform(0.2, 2, ROWS), rng.poisson(1, (ROWS, 3))
    labels = tensors(weight=1.0 * sold, log_price=price, draws=draws)
    expected = -np.mean(sold * stats.norm.logpdf(price, means[:, 0], noise**0.5))
    loss = normal_errors.normal_loss(tensor(means[:, 0]), tensor(noise), labels)
    assert float(loss) == pytest.approx(expected, 1e-4)
    spread = np.sqrt(means.var(axis=1, ddof=1) + noise)
    errors = (draws * (means - price[:, None]) ** 2).sum(axis=1)
    expected = np.mean(sold * (errors - stats.norm.logpdf(price, means.mean(axis=1), spread)))
    loss = normal_errors.bootstrap_loss(tensor(means), tensor(noise), labels)
    assert float(loss) == pytest.approx(expected, 1e-4)


def test_normal_curve():
    z = np.linspace(-8, 8, 400)
    assert normal_errors.normal_curve(tensor(z)).numpy() == pytest.approx(
        stats.norm.cdf(z), abs=2e-4
    )


@pytest.mark.parametrize("floor", [-0.5, 0.4, 1.2, 1.9, 4.0])
def test_objective_loss_and_its_e_step_match_quadrature(floor):
    top, second, header, spread = 1.8, 0.6, 0.3, 0.4

    def moment(power):
        def weighted(y):
            earned = header if y > top else max(y, second)
            return y**power * np.exp(earned - (y - floor) ** 2 / spread**2 / 2)

        area = integrate.quad(weighted, -6, 10, points=[second, top, floor])[0]
        return area / spread / np.sqrt(2 * np.pi)

    labels = tensors(top_bid=[top], second_bid=[second], best_header_bid=[header], weight=[1])
    predicted = tf.Variable([floor])
    with tf.GradientTape() as tape:
        loss = objective_variables.objective_loss(predicted, spread, labels)
    assert float(loss) == pytest.approx(top - np.log(moment(0)), abs=1e-4)
    posterior_mean = floor - spread**2 * float(tape.gradient(loss, predicted)[0])
    assert posterior_mean == pytest.approx(moment(1) / moment(0), abs=1e-4)
