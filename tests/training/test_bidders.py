"""From a log with bids to each interface, on a market that the simulator did not make."""

import json

import numpy as np
import polars as pl
import pytest
import tensorflow as tf

from floorcast import api
from floorcast.auction import Auction
from floorcast.logs.bids import entries_of
from floorcast.model_store.bidders import BAND_EDGES, Evidence
from floorcast.model_store.model import load_model
from floorcast.pricing.bidder_table import by_bidder
from floorcast.protos import floors_pb2 as pb
from floorcast.settings import Settings
from floorcast.simulation.simulator import bids_column
from tests.commands import floorcast
from tests.gateway import Gateway
from tests.markets.bidder_markets import Other, earned, explored_log
from tests.protos.messages import add_impressions
from tests.server.stand_in import StandIn
from tests.stores import load_log

MARKET = Other(2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bidders")
    for day in (0, 1):
        log = explored_log(MARKET.day(60_000, day), np.random.default_rng(day), 0.7)
        log.write_parquet(folder / f"{day}.parquet")
    api.train(folder / "0.parquet", "first", folder)
    return folder


def run(folder, command, *options):
    return floorcast(
        command, folder / "1.parquet", "--auction", "first", "--models", folder, *options
    )


def test_floors_by_bidder_earn_more_and_evaluate_can_tell(folder):
    run(folder, "score", "--bidders", "--out", folder / "floors.parquet")
    scored, day = pl.read_parquet(folder / "floors.parquet"), MARKET.day(60_000, 1)
    floors = scored.select(f"floor_for_{name}" for name in day.names).to_numpy()
    static, single, own = (
        earned(day, each).mean()
        for each in (day.static_floors, scored["recommended_floor"].to_numpy(), floors)
    )
    assert own > 1.03 * max(static, single) and single > 0.995 * static
    assert scored["expected_revenue"].mean() == pytest.approx(own, rel=0.04)
    unsold = 1 - day.valid_bids(floors).any(axis=1).mean()
    assert scored["failure_rate"].mean() == pytest.approx(unsold, abs=0.02)

    found = json.loads(run(folder, "evaluate", "--json", "--report", folder / "page.html").stdout)
    gain = found["revenue"]["against_current"]
    assert 0 < gain["low"] < own / static - 1 < gain["high"]
    assert {each["name"] for each in found["bidders"]} == set(day.names)
    log = pl.read_parquet(folder / "1.parquet")
    assert sum(each["win_rate"] for each in found["bidders"]) == pytest.approx(log["sold"].mean())
    assert all(len(each["curve"]) >= 5 for each in found["bidders"])
    assert "How each bidder moves with its floor" in (folder / "page.html").read_text()


def test_evaluate_needs_no_risk_in_the_settings(folder, tmp_path):
    (config := tmp_path / "floorcast.toml").write_text('policy.objective = "risk"')
    assert json.loads(run(folder, "evaluate", "--json", "--config", config).stdout)["bidders"]


def test_no_bidder_that_ignores_floors_is_taken_to_respond(folder):
    traits = load_model(folder / "first_price/1", Auction.FIRST).bidders.traits
    kinds = dict(zip(MARKET.day(1, 0).names, MARKET.kinds, strict=True))
    responding = {kinds[name] for name in traits.names[traits.evidence == Evidence.RESPONDS]}
    assert responding and not responding & {"plain", "tiers", "leaves"}
    shown = run(folder, "explain").stdout
    assert "A floor for each bidder" in shown and all(name in shown for name in kinds)


def test_floors_that_know_more_than_the_log_shows_do_not_pass_for_a_response(tmp_path):
    """Both bidders go up to a floor that is near, and leave every other bid as it is."""
    rng, rows = np.random.default_rng(0), 30_000
    value = rng.lognormal(0, 0.4, (rows, 1))
    current = np.round(0.7 * value, 2)
    floors = np.round(current * rng.lognormal(0, 0.5, (rows, 2)), 2)
    own = np.round(value * rng.gamma(8, 1 / 8, (rows, 2)), 2) * (rng.random((rows, 2)) < 0.6)
    bids = np.maximum(own, floors) * (1.3 * own >= floors)
    pl.DataFrame(
        {
            "current_floor": current[:, 0],
            "floor": floors.min(axis=1),
            "sold": bids.any(axis=1),
            "price": pl.Series(bids.max(axis=1)).replace(0, None),
            "arm": "explore",
            "bids": bids_column(["a", "b"], floors, bids),
        }
    ).write_parquet(tmp_path / "log.parquet")
    model = api.train(tmp_path / "log.parquet", "first", tmp_path, model="landscape:max_epochs=3")
    lifts = BAND_EDGES - load_model(model, Auction.FIRST).bidders.traits.sources
    assert (lifts[:, 0] - lifts[:, 1] > 0.15).all() and np.abs(lifts[:, 1:]).max() < 0.1


def test_the_saved_model_gives_what_the_embedded_engine_does(folder):
    model = load_model(folder / "first_price/1", Auction.FIRST)
    shape = 40, len(model.vocabulary.columns)
    ids = np.random.default_rng(0).integers(len(model.vocabulary), size=shape, dtype=np.int32)
    signatures = tf.saved_model.load(str(model.folder)).signatures
    for name, engine in (("serving_default", model.engine), ("bidders", model.bidders.engine)):
        assert signatures[name](ids=ids)["curves"].numpy() == pytest.approx(
            engine.curves(ids), abs=1e-4
        )


def test_without_random_floors_every_bidder_keeps_the_current_floor(folder, tmp_path):
    log = pl.read_parquet(folder / "0.parquet").filter(arm="control").head(5000)
    log.write_parquet(tmp_path / "log.parquet")
    api.train(tmp_path / "log.parquet", "first", tmp_path, model="landscape:max_epochs=1")
    scored = api.load(tmp_path, "first").price(log, bidders=True).select("^floor_for_.*$")
    assert scored.width >= 10 and all(column.equals(log["current_floor"]) for column in scored)


def test_a_gateway_serves_them_through_tf_serving_and_logs_what_training_needs(folder, tmp_path):
    day, logs = MARKET.day(500, 2), tmp_path / "logs"
    rows = day.impressions.with_columns(
        current_floor=day.static_floors, impression_id=pl.row_index().cast(pl.String)
    )
    request = pb.GetFloorsRequest(id="r", auction=1)
    add_impressions(rows, request.impressions.add)
    for impression in request.impressions:
        impression.bidders.extend(day.names)
    stand_in = StandIn([folder / "first_price/1"], tmp_path / "s")
    serve = f"log_dir = '{logs}', tf_serving = '{stand_in.address}', tf_serving_timeout_ms = 9000"
    settings = f"experiment = {{control = 0, explore = 1}}\nserve = {{{serve}}}"
    with Gateway(folder, tmp_path, settings) as gateway:
        answers = gateway.stub.GetFloors(request).floors
        assert gateway.metric("tf_serving_calls_total") == 2
        floors = np.array([[each.floor for each in answer.bidder_floors] for answer in answers])
        outcomes = [
            pb.Outcome(
                impression=impression, request_id="r", arm=answer.arm, floor=answer.floor,
                sold=bool(bids.any()), price=bids.max() or None,
                bids=[
                    pb.Bid(
                        bidder=each.bidder, floor=each.floor, price=bid or None,
                        explore_centre=each.explore_centre or None,
                    )
                    for each, bid in zip(answer.bidder_floors, bids, strict=True)
                ],
            )
            for impression, answer, bids in zip(
                request.impressions, answers, day.valid_bids(floors), strict=True
            )
        ]  # fmt: skip
        gateway.stub.ReportOutcomes(pb.ReportOutcomesRequest(auction=1, outcomes=outcomes))
        assert gateway.metric("drift_factor") == 1
    stand_in.server.stop(None).wait()

    entries = entries_of(load_log([logs], Settings())["bids"])
    centres = by_bidder(entries, "centre", rows.height, day.names)
    chosen = api.load(folder, "first").price(rows, bidders=True)
    chosen = chosen.select(f"floor_for_{name}" for name in day.names).to_numpy()
    # Lower floors are drawn around the least margin.
    high = chosen > 0.4 * chosen.max(axis=1, keepdims=True)
    assert np.mean(np.abs(centres - chosen)[high] < 0.025) > 0.95
