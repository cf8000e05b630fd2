import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorcast.replay._lags import Lags
from floorcast.replay.estimators import Estimators


@given(st.lists(st.integers(0, 12)), st.integers(1, 16))
def test_a_lag_is_the_keys_own_last_value_unless_its_slot_was_taken(keys, slots):
    previous = Lags(slots).swap(np.array(keys, np.uint64), np.arange(len(keys), dtype=float))
    for row, key in enumerate(keys):
        sharers = [n for n in range(row) if keys[n] and keys[n] % slots == key % slots]
        expected = sharers[-1] if sharers and keys[sharers[-1]] == key else np.nan
        assert previous[row] == pytest.approx(expected, nan_ok=True)


def last_forecasts(users, placements, values):
    estimators = Estimators()
    for half in (slice(1000), slice(1000, None)):
        forecasts = estimators.advance(
            users[half], placements[half], values[half], np.zeros(1000, bool)
        )
    return {name: forecast.median() for name, forecast in forecasts.items()}


@pytest.mark.parametrize("cause", ["time", "user", "placement"])
def test_each_lag_is_used(cause):
    rng = np.random.default_rng(0)
    users, placements = rng.integers(1, 40, (2, 2000), dtype=np.uint64)
    keys = {"time": np.arange(2000) // 50, "user": users, "placement": placements}[cause]
    values = rng.normal(size=40)[keys] + rng.normal(0, 0.05, 2000)
    medians = last_forecasts(users, placements, values)
    errors = {name: np.abs(median - values[1000:]).mean() for name, median in medians.items()}
    assert errors["censored_kalman"] < 0.3 * errors["truncated_gaussian"]


def test_no_forecast_depends_on_its_own_row_or_a_later_one():
    rng = np.random.default_rng(0)
    users, placements = rng.integers(1, 40, (2, 2000), dtype=np.uint64)
    values = rng.normal(size=2000)
    before = last_forecasts(users, placements, values)
    after = last_forecasts(users, placements, values + 3 * (np.arange(2000) >= 1500))
    assert len(before) == 7
    for name in before:
        assert (before[name][:501] == after[name][:501]).all(), name
