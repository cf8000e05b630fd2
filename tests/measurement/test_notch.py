"""Notches and budgets, in a market that shares no code with floorcast's simulator."""

import numpy as np
import polars as pl
import pytest

from floorcast.climbing.findings import notches_in, pacing_in
from floorcast.measurement.habits import Habits
from floorcast.measurement.notch import notch_scores
from floorcast.model_store.bidders import Evidence
from floorcast.model_store.climb import CLEAR_NOTCH
from floorcast.simulation.learning.logs import logged_days
from tests.climbs import trials_of
from tests.markets.adaptive_market import AdaptiveMarket
from tests.markets.experiments import audit_of


@pytest.fixture(scope="module")
def fortnight():
    return pl.concat(logged_days(AdaptiveMarket(50, "mixed", auctions=12_000), 14, 0.3, True))


def notched(log):
    found = notches_in(trials_of(log).explored)
    return set(found.filter(pl.col("notch") > CLEAR_NOTCH)["bidder"])


def test_learners_leave_a_notch_and_fixed_bidders_none(fortnight):
    found = notched(fortnight)
    assert {"learns-1", "learns-6", "both-2", "both-7", ""} <= found
    assert not {"fixed-4", "fixed-9"} & found


@pytest.mark.parametrize(("mix", "expected"), [("learners", {""}), ("fixed", set())])
def test_top_bids_alone_show_it(mix, expected):
    market = AdaptiveMarket(51, mix, auctions=10_000)
    assert notched(pl.concat(logged_days(market, 5, 0.3, False))) == expected


@pytest.mark.parametrize("usual", [0.45, 0.5, 1.0, 1.1, 2.0, 100.0])
@pytest.mark.parametrize("step", [0.05, 0.1, 0.25, 0.5])
def test_round_prices_make_no_notch(usual, step):
    rng, scale = np.random.default_rng(0), 100 if usual > 10 else 1
    exact = usual * rng.lognormal(0.3, 0.5, 100_000)
    rounded = np.round(exact / step / scale) * step * scale
    prices = np.where(rng.random(len(exact)) < 0.6, rounded, exact).round(2)
    bids = pl.DataFrame({"price": prices}).with_columns(
        bidder=pl.lit("a"), floor=usual / 2, usual=usual
    )
    assert notch_scores(bids)["notch"].item() < CLEAR_NOTCH


def test_those_who_pace_score_highest(fortnight):
    scores = pacing_in(trials_of(fortnight).rows).sort("pacing")
    assert set(scores["bidder"][-2:]) == {"paced-3", "paced-8"}


def test_the_audit_names_each_bidders_habits(fortnight):
    habits = {each.name: each.habits for each in audit_of(fortnight).bidders}
    assert str(habits["learns-1"]) == "learns floors (sure)"
    assert str(habits["both-2"]) == "reads floors (sure), learns floors (sure)"
    assert str(habits["fixed-4"]) == "ignores floors (likely)"
    assert habits["paced-3"].reads == "sure" and habits["paced-3"].paces in ("likely", "sure")


def test_only_held_steps_make_it_sure_that_a_bidder_ignores_floors():
    assert Habits.of(Evidence.IGNORES, 0, np.nan, np.nan).ignores == "likely"
    assert Habits.of(Evidence.IGNORES, 0, 0.5, np.nan).ignores == "sure"
    assert Habits.of(Evidence.IGNORES, 0, 6, np.nan) == Habits(
        "no sign", "sure", "cannot tell", "no sign"
    )
    assert str(Habits.of(Evidence.TOO_LITTLE, np.nan, np.nan, np.nan)) == "cannot tell"


@pytest.mark.parametrize("seed", [52, 53])
def test_the_audit_plans_no_more_exploring_than_the_budget_allows(seed):
    market = AdaptiveMarket(seed, "fixed", auctions=4000)
    plan = audit_of(pl.concat(logged_days(market, 7, 0, False))).plan
    log = pl.concat(logged_days(market, 7, plan.learning_share, False))
    top = pl.col("true_top_bid")
    cost = log.select(1 - pl.sum("price") / top.filter(top >= pl.col("current_floor")).sum()).item()
    assert cost <= plan.learning_cost <= 0.02 and plan.explore <= plan.learning_share < 0.5
