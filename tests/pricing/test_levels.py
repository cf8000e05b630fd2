import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorcast.pricing._drift import LEVEL_COLUMNS, OVERALL_KEY, Drift
from floorcast.pricing.drift import levels

NOW, HOUR, BOUND = 1e9, 3600, np.log(2)
NO_LEVELS = np.empty((0, len(LEVEL_COLUMNS)))


def shifted_by(shift, at=None):
    drift, level = Drift(2, HOUR), np.zeros(len(LEVEL_COLUMNS))
    level[[levels.KEY, levels.SHIFT, levels.UPDATED_AT]] = OVERALL_KEY, shift, at or time.time()
    drift.levels = level
    return drift


def learn(publishers, shifts, weights, rounds=20):
    """Each placement's whole shift. Their keys are from 1000 up."""
    table, publishers = NO_LEVELS, np.array(publishers, float)
    keys = 1000.0 + np.arange(len(publishers))
    readings = levels.Readings(keys, publishers, *np.array([shifts, weights], float))
    for _ in range(rounds):
        table = levels.updated(table, readings, NOW, HOUR, BOUND)
    shift = dict(table[:, [levels.KEY, levels.SHIFT]].tolist())
    whole = [shift[key] + shift[own] for key, own in zip(keys, publishers, strict=True)]
    return np.array(whole) + shift[OVERALL_KEY]


def test_a_small_batch_moves_a_shared_level_as_the_conjugate_normal_update_does():
    prior, each = levels.SHARED.first_weight, 2
    expected = 0.3 * 5 * each / (prior + 5 * each)
    assert learn([1] * 5, [0.3] * 5, [each] * 5, rounds=1) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("publishers", [[1], [1, 1], [1] * 30, [1, 2, 3] * 10, range(1, 31)])
def test_a_common_move_is_followed_however_the_placements_are_owned(publishers):
    count = len(publishers)
    assert learn(publishers, [0.3] * count, [200 / count] * count) == pytest.approx(0.3, abs=0.02)


@given(st.integers(1, 30), st.floats(-3, 3), st.floats(1, 1e5), st.booleans())
def test_one_placement_cannot_move_the_others_however_busy(others, shift, weight, own_publisher):
    publishers = [2 if own_publisher else 1] + [1] * others
    found = learn(publishers, [shift] + [0] * others, [weight] + [200 / others] * others)
    assert found[1:] == pytest.approx(0, abs=0.06)


@given(st.integers(1, 6), st.floats(-3, 3), st.integers(1, 200))
def test_one_publisher_cannot_move_the_others_however_many_its_placements(others, shift, count):
    publishers = [1] * count + [2 + number // 5 for number in range(5 * others)]
    found = learn(publishers, [shift] * count + [0] * 5 * others, [100] * len(publishers))
    assert found[count:] == pytest.approx(0, abs=0.03)
    assert found[:count].clip(-BOUND, BOUND) == pytest.approx(
        np.clip(shift, -BOUND, BOUND), abs=0.05
    )


def test_a_shift_is_bounded_and_halves_with_each_half_life():
    assert shifted_by(5, NOW).shift(2**60, 2**61, NOW) == pytest.approx(BOUND)
    assert shifted_by(0.4, NOW).shift(2**60, 2**61, NOW + 2 * HOUR) == pytest.approx(0.1)


def test_what_a_clock_that_was_a_day_ahead_learned_is_not_applied_and_not_kept():
    drift = shifted_by(0.4, NOW + 24 * HOUR)
    assert drift.shift(2**60, 2**61, NOW) == pytest.approx(0, abs=1e-6)
    assert len(levels.current(drift.levels, NOW, HOUR)) == 0


def test_made_up_placements_do_not_grow_the_state_or_displace_the_busy_ones(monkeypatch):
    monkeypatch.setattr(levels, "MOST_LEVELS", 20)
    keys, weights = 1000.0 + np.arange(100), np.r_[np.ones(99), 500]
    readings = levels.Readings(keys, np.ones(100), np.zeros(100), weights)
    table = levels.updated(NO_LEVELS, readings, NOW, HOUR, BOUND)
    assert len(table) == 20 and {OVERALL_KEY, 1, keys[-1]} <= set(table[:, levels.KEY])
