"""What floorcast 0.1.0 stored must open in every later release. Never regenerate v1.tar.xz.

It holds two tiny models of a simulated market, a later log with the floors that they gave it at a
risk of 0.3, the outcome log and the state of a gateway that heard that log, and a brake's file.
"""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from floorcast import api
from floorcast.auction import Auction
from floorcast.logs.reader import load_log
from floorcast.model_store.model import load_latest
from floorcast.model_store.pause import read_brake
from floorcast.server.outcomes.seen import SeenOutcomes, outcome_key
from floorcast.server.shared_state import shared_drift
from floorcast.settings import Settings

SETTINGS = Settings()


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("v1.tar.xz"), tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("auction", Auction)
def test_models_give_the_floors_that_they_gave(stored, auction):
    answers = api.load(stored / "models", auction).price(stored / "later.csv", risk=0.3)
    names = ["recommended_floor", "failure_rate", "expected_revenue", "reason"]
    assert_frame_equal(answers[names], pl.read_csv(stored / f"{auction}.csv")[names], rel_tol=1e-4)


def test_an_outcome_log_is_read_whole(stored):
    outcomes, sent = (load_log([stored / name], SETTINGS) for name in ("outcomes", "later.csv"))
    names = [name for name in sent.columns if not name.startswith("true_")]
    assert_frame_equal(outcomes[names], sent[names])


def test_a_gateway_remembers_its_drift_and_its_outcomes(stored):
    model = load_latest(stored / "models", Auction.SECOND, SETTINGS)
    drift = shared_drift(stored / "state", model, SETTINGS.adaptation)
    assert drift.outcomes == 20 and 0 < abs(drift.overall_shift(now=0)) < 0.1
    seen_outcomes = SeenOutcomes(stored / "state")
    known = [
        outcome_key(Auction.SECOND, f"r{number}", "1") in seen_outcomes for number in range(21)
    ]
    assert known == [True] * 20 + [False]


def test_a_pause_holds(stored):
    brake = read_brake(stored / "braked", Auction.FIRST)
    assert (brake.paused, brake.reason) == (True, "it lost")
