"""The posterior of the slopes, against a dense Gaussian that shares none of its algebra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floorcast.climbing import slopes
from floorcast.climbing.rounds import multiples_for
from floorcast.model_store.climb import SLOPE_KNOTS
from floorcast.pricing._held import moved_floor

KNOTS = len(SLOPE_KNOTS)


@given(st.integers(0, 1000))
@settings(max_examples=10)
def test_bidders_of_one_kind_share_what_they_show(seed):
    rng, kinds = np.random.default_rng(seed), np.array([4, 2, 2, 0, 2])
    designs, seen = rng.normal(size=(5, 4, KNOTS)), rng.normal(size=(5, 4))
    pulls = np.einsum("pri,pr->pi", designs, seen)[..., None].repeat(2, axis=2)
    found = slopes.Slopes(designs.mT @ designs, pulls, 1, kinds, 0)

    alike = (1 - slopes.OWN_SHARE) * (kinds == kinds[:, None]) + slopes.OWN_SHARE * np.eye(5)
    prior = np.kron(alike, slopes._prior(slopes.STEEPNESS))
    design = np.einsum("pq,pri->prqi", np.eye(5), designs).reshape(20, -1)
    gain = prior @ design.T @ np.linalg.inv(design @ prior @ design.T + np.eye(20))
    at = KNOTS + 5
    expected = (gain @ seen.ravel())[at] / np.sqrt((prior - gain @ design @ prior)[at, at])
    assert found.score(SLOPE_KNOTS[5:6], np.ones(1)) == pytest.approx(expected, rel=1e-5)


def test_a_move_that_was_not_random_is_not_taken_for_a_slope():
    rng = np.random.default_rng(0)
    centres, signs = rng.uniform(0.5, 1.2, (2, 200)), rng.choice([-0.2, 0.2], 200)
    worths = (0.3 + 0.8 * (centres[1] - centres[0]) + rng.normal(0, 0.02, 200))[:, None].repeat(
        2, 1
    )
    change = slopes.Change(worths, np.full(200, 1e-4), centres, np.array([-signs, signs]))
    precision, pull = slopes.evidence_of(change, slopes.STEEPNESS)
    found = slopes.Slopes(np.array([precision] * 2), np.array([pull] * 2), 1, np.array([4, 1]), 0)
    assert abs(found.score(centres[1], np.ones(200))) < 2


@given(st.floats(0.01, 20), st.floats(0, 30), st.floats(0, 10))
def test_a_multiple_gives_back_its_floor(current, floor, level):
    multiple = multiples_for(np.array(floor), np.array(current), np.array(level))
    assert moved_floor(current, multiple, level) == pytest.approx(floor, abs=1e-9)
