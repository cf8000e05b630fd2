"""What the formats of version 2 store must open in every later release. Never regenerate v2.tar.xz.

It holds two tiny models of a simulated market, the first with a revenue curve and a bidder network,
and the answers that they gave for a later log. It also holds the outcome log and the state of a
gateway that heard the outcomes in sent.json, and what the brake, retraining and an interrupted
training run left behind. recorded.json has what those gave when they were written.
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from floorcast import api
from floorcast.auction import Auction
from floorcast.features._hasher import hash_value
from floorcast.model_store.model import load_latest
from floorcast.model_store.pause import read_brakes
from floorcast.protos._outcomes import OutcomeBatch
from floorcast.protos.floors_pb2 import ReportOutcomesRequest
from floorcast.server.outcomes.seen import SeenOutcomes
from floorcast.server.shared_state import shared_drift
from floorcast.settings import Settings
from tests.commands import floorcast
from tests.stores import kept, load_log, store_of

SETTINGS = Settings()


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("v2.tar.xz"), tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def recorded(stored):
    return json.loads((stored / "recorded.json").read_text())


@pytest.fixture
def sent(stored):
    return pl.read_json(stored / "sent.json", infer_schema_length=None)


@pytest.mark.parametrize("auction", Auction)
@pytest.mark.parametrize(("objective", "risk"), [("revenue", None), ("risk", 0.3)])
def test_models_give_the_floors_that_they_gave(stored, auction, objective, risk):
    (stored / "models/first_price.brake.json").unlink()
    floors, by_bidder = api.load(stored / "models", auction), auction is Auction.FIRST
    answers = floors.price(stored / "later.parquet", risk, bidders=by_bidder)
    gave = pl.read_csv(stored / f"{auction}-{objective}.csv").select(
        "recommended_floor", "failure_rate", "expected_revenue", "reason", "^floor_for_.*$"
    )
    assert gave.width == 4 + 12 * by_bidder
    assert_frame_equal(answers[gave.columns], gave, rel_tol=1e-4)


def test_an_outcome_log_is_read_whole_with_its_bids_and_late_wins(stored, sent, recorded):
    log = load_log([stored / "outcomes"], SETTINGS)
    centres = log["bids"].explode().struct.field("centre").sum() + log["explore_centre"].sum()
    assert centres == pytest.approx(recorded["centres"])
    as_sent = pl.struct(pl.element().struct.field("bidder", "floor", "price"))
    log = log.with_columns(pl.col("bids").list.eval(as_sent))[sent.columns]
    assert_frame_equal(*(each.sort("auction", "request_id") for each in (log, sent)))


def test_the_counts_of_what_was_priced_show_reports_that_are_missing(stored, sent):
    log = load_log([stored / "outcomes"], SETTINGS)
    counts = list(stored.glob("outcomes/*/*.priced"))

    def held(reported):
        with store_of(reported, SETTINGS, priced=counts) as store:
            return store.held("revenue")

    assert held(log).is_empty()
    assert held(log.filter("sold"))["priced"].sum() == sent.height


def test_a_gateway_remembers_its_drift(stored, recorded):
    model, was = load_latest(stored / "models", Auction.SECOND, SETTINGS), recorded["drift"]
    drift = shared_drift(stored / "state", model, SETTINGS.adaptation)
    keys = hash_value("publisher_id", ""), hash_value("placement_id", was["placement"])
    assert was["shift"] and drift.shift(*keys, was["now"]) == pytest.approx(was["shift"])
    assert drift.tally.learned == was["learned"]


def test_a_gateway_remembers_its_outcomes_and_which_of_them_sold(stored, sent):
    sent = sent.filter(auction="first")
    won = {"impression": {"id": "1"}, "floor": 1, "sold": True, "price": 2}

    def new(outcomes):
        message = ReportOutcomesRequest(auction=1, outcomes=outcomes).SerializeToString()
        batch = OutcomeBatch(message, 999, 99)
        return SeenOutcomes(stored / "state").new_rows(batch, Auction.FIRST).tolist()

    wins = [won | {"request_id": each} for each in sent["request_id"]]
    assert new(wins) == (~sent["sold"]).arg_true().to_list()
    assert new([each | {"sold": False, "price": None} for each in wins]) == []


def test_a_pause_and_a_resume_hold(stored):
    first, second = read_brakes(stored / "models").values()
    assert (first.paused, first.reason) == (True, "it lost")
    assert not second.paused and second.since > first.since


def test_what_the_brake_and_retraining_kept_neither_loses_nor_repeats_a_row(stored, sent, recorded):
    """Both were caches of the log, which the store replaces."""
    caches = stored / "models/.brake-totals", stored / "outcomes/.retrain-sample"
    assert all(map(Path.exists, caches))
    (stored / "models/second_price.brake.json").unlink()
    options = ["--models", stored / "models", "--config", stored / "floorcast.toml", "--json"]
    result = json.loads(floorcast("uplift", stored / "outcomes", "--brake", *options).stdout)
    assert result["arms"]["model"]["uplift"] == pytest.approx(recorded["uplift"])
    assert not any(map(Path.exists, caches))
    with kept([stored / "outcomes"], SETTINGS) as store:
        rows = pl.concat(store.chunks(store.usable("learning")))["auction", "request_id", "sold"]
    assert_frame_equal(rows, sent[rows.columns], check_row_order=False)


def test_a_checkpoint_opens_in_the_release_that_wrote_it_and_in_no_other(
    stored, recorded, monkeypatch
):
    from floorcast.training import checkpoint  # TensorFlow is slow to load.
    from floorcast.training.distributed.worker_group import WorkerGroup

    was = recorded["checkpoint"]

    def opened_by(release):
        monkeypatch.setattr(checkpoint, "version", lambda _: release)
        return checkpoint.Checkpoint(stored / "models", was["inputs"], 0, WorkerGroup()).load()

    position, arrays = opened_by(was["version"])
    assert position == was["position"]
    assert [each.sum(dtype=float) for each in arrays] == pytest.approx(was["sums"])
    assert opened_by("99.0") is None
