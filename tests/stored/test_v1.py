"""What floorcast 0.1.0 stored must open in every later release. Never regenerate v1.tar.xz.

It holds two tiny models of a simulated market, a later log with the floors that they gave it at a
risk of 0.3, the outcome log and the state of a gateway that heard that log, and a brake's file.
"""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from floorcast import api
from floorcast.auction import Auction
from floorcast.features._hasher import hash_value
from floorcast.model_store.model import load_latest
from floorcast.model_store.pause import read_brake
from floorcast.protos._outcomes import OutcomeBatch
from floorcast.protos.floors_pb2 import ReportOutcomesRequest
from floorcast.server.outcomes.seen import SeenOutcomes
from floorcast.server.shared_state import shared_drift
from floorcast.settings import Settings
from tests.stores import load_log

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
    assert drift.tally.learned == 20
    state = np.fromfile(next((stored / "state").glob("drift-v1-second-*")))
    placement = hash_value(
        "placement_id", load_log([stored / "outcomes"], SETTINGS)["placement_id"][0]
    )
    (overall, _, now), (own, *_) = state[4:].reshape(-1, 3)[[0, 1 + placement % 16_384]]
    assert own and drift.shift(2**60, placement, now) == pytest.approx(overall + own, rel=1e-3)

    outcomes = [{"request_id": f"r{n}", "impression": {"id": "1"}, "floor": 1} for n in range(21)]
    message = ReportOutcomesRequest(auction=2, outcomes=outcomes).SerializeToString()
    new = SeenOutcomes(stored / "state").new_rows(OutcomeBatch(message, 99, 99), Auction.SECOND)
    assert new.tolist() == [20]


def test_drift_of_version_1_that_is_damaged_is_not_applied(stored):
    model = load_latest(stored / "models", Auction.SECOND, SETTINGS)
    (file,) = (stored / "state").glob("drift-v1-second-*")
    np.random.default_rng(0).random(file.stat().st_size // 8).tofile(file)
    assert len(shared_drift(stored / "state", model, SETTINGS.adaptation).levels) == 0


def test_a_pause_holds(stored):
    brake = read_brake(stored / "braked", Auction.FIRST)
    assert (brake.paused, brake.reason) == (True, "it lost")
