import lifelines
import numpy as np
import pandas as pd
import pytest

from floorcast.replay.batch import Aalen, KaplanMeier, Tobit
from tests.replay.censored_rows import WEIGHTS, censored_rows


def frame(features, durations, censored):
    columns = {"a": features[:, 1], "b": features[:, 2], "time": durations, "seen": ~censored}
    return pd.DataFrame(columns)


def test_tobit_matches_lifelines():
    features, values, censored = censored_rows(600)
    peer = lifelines.LogNormalAFTFitter()
    peer.fit_left_censoring(frame(features, np.exp(values), censored), "time", "seen")
    tobit = Tobit.fit(features, values, censored)
    weights = peer.params_["mu_"][["Intercept", "a", "b"]].to_numpy()
    assert tobit.weights == pytest.approx(weights, abs=1e-3)
    assert tobit.spread == pytest.approx(np.exp(peer.params_["sigma_"].item()), abs=1e-3)


def test_kaplan_meier_matches_lifelines_where_bids_tie_with_floors():
    features, values, censored = censored_rows(600)
    values = values.round(1)
    peer = lifelines.KaplanMeierFitter().fit(10 - values, ~censored)
    forecast = KaplanMeier.fit(values, censored).forecast(features)
    for asked in (values, values + 0.05):
        expected = peer.survival_function_at_times(10 - asked).to_numpy()
        assert forecast.below(asked) == pytest.approx(expected)
    assert forecast.median() == pytest.approx(10 - peer.median_survival_time_)


def test_aalen_matches_lifelines():
    features, values, censored = censored_rows(300)
    # lifelines keeps a censored row at risk for ever unless it ties with an uncensored one.
    values = values.round(1)
    censored[np.unique(values, return_index=True)[1]] = False
    peer = lifelines.AalenAdditiveFitter()
    peer.fit(frame(features, 10 - values, censored), "time", "seen")
    expected = peer.cumulative_hazards_[["Intercept", "a", "b"]].to_numpy()[:25]
    aalen = Aalen.fit(features, values, censored)
    assert aalen.hazards[::-1][:25] == pytest.approx(expected, abs=1e-3)


def test_aalens_median_follows_the_features():
    features, values, censored = censored_rows(5000)
    median = Aalen.fit(features, values, censored).forecast(features).median()
    assert np.median(np.abs(median - features @ WEIGHTS)) < 0.15


@pytest.mark.parametrize("estimator", [Tobit, Aalen])
def test_equal_values_and_constant_features_have_an_answer(estimator):
    features, values = np.ones((50, 3)), np.full(50, 2.0)
    forecast = estimator.fit(features, values, np.zeros(50, bool)).forecast(features)
    assert forecast.median() == pytest.approx(values, abs=1e-3)
