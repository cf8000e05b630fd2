"""Trained models in a market whose bidders learn, and which shares no code with the simulator."""

import copy
from dataclasses import replace

import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.climbing.network import without_trials
from floorcast.model_store.model import load_latest
from floorcast.pricing.bidder_table import price_bidders
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import price_table
from floorcast.settings import Settings
from floorcast.training.train import train
from floorcast.workflows.explain import explain
from floorcast.workflows.rehearsal import Rehearsal
from tests.markets.adaptive_market import AdaptiveMarket
from tests.workflows.retrain.test_run import retrain

FIRST = Auction.FIRST


@pytest.fixture(scope="module")
def explored(tmp_path_factory):
    market, models = (
        AdaptiveMarket(70, "learners", auctions=9000),
        tmp_path_factory.mktemp("models"),
    )
    rehearsal = Rehearsal(market, Settings(experiment={"explore": 0.6}), by_bidder=True)
    trained = train([rehearsal.run_day(None) for _ in range(7)], FIRST, models, Settings())
    return market, models, trained


def multiples(model, market):
    """[cells, parts], without steps and held-out cells. The single floor comes last."""
    pricer = Pricer(
        Settings(), {FIRST: replace(model, climb=model.climb and without_trials(model.climb))}
    )
    floors = pl.DataFrame(price_bidders(pricer, market.cells, market.names).floors)
    floors = floors.with_columns(price_table(pricer, market.cells, FIRST)["recommended_floor"])
    return floors.to_numpy() / market.static_floors[:, None]


def test_one_explored_log_cuts_no_learners_floor_and_none_beyond_what_was_tried(explored):
    market, _, trained = explored
    found = multiples(trained.model, market)
    assert (found[:, [*range(8), 10]] > 0.999).all()
    assert found[:, 8:10].ravel() == pytest.approx(0.5, abs=0.03)
    assert "only held steps can cut theirs: learns-0, learns-1" in "\n".join(trained.summary())
    rehearsal = Rehearsal(market, Settings(), by_bidder=True)
    assert rehearsal.settled_gain(trained.model) > 0
    assert rehearsal.settled_gain(replace(trained.model, climb=None)) < -0.03


def test_explain_says_how_each_bidder_treats_floors(explored):
    market, _, trained = explored
    report = explain(
        Pricer(Settings(), {FIRST: trained.model}), market.cells[:1], FIRST, None, None
    )
    habits = {name: habit for name, habit, *_ in report.tables[1].rows}
    assert (
        habits["learns-0"].startswith("learns floors (sure)")
        and "ignores floors (likely)" in habits["fixed-8"]
    )


def test_what_was_learned_outlasts_its_rows_and_a_round_ends_without_a_new_network(
    explored, tmp_path
):
    market, models, model = (
        copy.deepcopy(explored[0]),
        explored[1].copy(tmp_path / "m"),
        explored[2].model,
    )
    before = multiples(model, market)
    rehearsal = Rehearsal(market, Settings(experiment={"explore": 0}), by_bidder=True)
    model = retrain(
        [rehearsal.run_day(model) for _ in range(7)], FIRST, models, Settings()
    ).published or load_latest(models, FIRST, Settings())
    assert model.version == "2" and model.climb.floors.steps.any()
    after = multiples(model, market)
    assert after[:, :8] == pytest.approx(before[:, :8], abs=0.05)
    # The fixed bidders' cut is now being tested against an ordinary floor, and is not forgotten.
    assert (after[:, 8:10] > 0.3).all() and after[:, 8:10].mean() < 0.95

    too_few = Settings(retrain={"min_rows": 10**6})
    result = retrain([rehearsal.run_day(model) for _ in range(7)], FIRST, models, too_few)
    latest = load_latest(models, FIRST, Settings())
    assert "in its next round" in result.notes[0] and latest.fingerprint == model.fingerprint
    assert (latest.version, latest.climb.round.number) == ("3", 2)
