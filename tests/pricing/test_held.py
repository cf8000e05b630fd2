"""What the policy does with a climb."""

from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorcast.auction import Auction
from floorcast.model_store.pause import Site
from floorcast.pricing.bidder_table import price_bidders
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import price_table
from floorcast.settings import Settings
from tests.climbs import climb_for
from tests.pricing.known_bidders import NAMES, KnownBidders
from tests.pricing.known_market import KnownMarket, ask, decided

FIRST, SECOND, PLACES = Auction.FIRST, Auction.SECOND, ["a", "b", "c"]
MODELS = {
    FIRST: KnownBidders(10).pricer().by_auction[FIRST].model,
    SECOND: KnownMarket().pricer().by_auction[SECOND].model,
}
ROWS = pl.DataFrame({"placement_id": [*PLACES, "new"], "current_floor": 0.5})


def pricer_of(climb, auction=FIRST, paused=(), **settings):
    return Pricer(Settings(**settings), {auction: replace(MODELS[auction], climb=climb)}, paused)


def held_climb():
    climb = climb_for(PLACES, NAMES)
    climb.parts.modelled[:] = False
    climb.floors.homes[:] = 2
    climb.floors.steps[0], climb.floors.steps[1], climb.cells.held_out[2] = 0.2, -0.2, True
    return climb


def test_each_cell_holds_its_step_or_is_held_out():
    pricer = pricer_of(held_climb())
    answers = price_table(pricer, ROWS, FIRST)
    assert answers["recommended_floor"].to_list() == [1.2, 0.8, 0.5, 1.0]
    assert answers["reason"].to_list() == ["settled", "settled", "held_out", "settled"]
    floors = price_bidders(pricer, ROWS, [*NAMES, "stranger"]).floors
    assert floors.tolist() == [[each] * 5 for each in (1.2, 0.8, 0.5, 1.0)]


def test_a_floor_of_nothing_can_climb_too():
    rows = ROWS.with_columns(current_floor=0.0)
    assert price_table(pricer_of(held_climb()), rows, FIRST)["recommended_floor"].to_list()[:3] == [
        0.48,
        0.32,
        0,
    ]


def test_steps_are_the_same_in_any_currency():
    rows = ROWS.with_columns(current_floor=0.0, currency=pl.lit("EUR"))
    floors = price_table(pricer_of(held_climb(), rates={"EUR": 2.0}), rows, FIRST)
    assert floors["recommended_floor"][0] == pytest.approx(0.24)


@given(
    st.floats(0, 1),
    st.floats(0, 1),
    st.floats(0.05, 1),
    st.floats(0, 3),
    st.floats(-0.9, 0.9),
    st.booleans(),
)
def test_guardrails_bind_as_ever(low, room, max_step, home, step, modelled):
    climb = held_climb()
    climb.floors.homes[:], climb.floors.steps[:], climb.parts.modelled[:] = home, step, modelled
    policy = {"min_floor": low, "max_floor": low + room, "max_step": max_step}
    pricer = pricer_of(climb, policy=policy)
    singles = price_table(pricer, ROWS, FIRST)["recommended_floor"]
    for floor in [*singles, *price_bidders(pricer, ROWS, NAMES).floors.flat]:
        assert low <= floor <= low + room
        assert abs(floor - 0.5) <= max_step + 1e-9 or floor in (low, low + room)


def test_no_floor_goes_beyond_the_multiples_that_were_tried():
    free = price_bidders(pricer_of(None), ROWS, NAMES).floors[0]
    assert free[0] > 0.7 and free[2] == 0
    climb = climb_for(PLACES, NAMES)
    climb.floors.lowest[:], climb.floors.highest[:] = 0.5, 1.3
    climb.floors.lowest[1] = 1
    floors = price_bidders(pricer_of(climb), ROWS, NAMES).floors
    assert floors[0, 0] == pytest.approx(0.65) and floors[:2, 2].tolist() == [0.25, 0.5]


@pytest.mark.parametrize("auction", Auction)
def test_every_request_of_a_held_out_cell_is_in_its_arm_and_meets_no_header_bid(auction):
    impressions = [
        {
            "user": {"id": str(user)},
            "placement": {"id": "c"},
            "current_floor": 0.5,
            "header_bids": [{"price": 0.9}],
            "bidders": NAMES,
        }
        for user in range(200)
    ]
    floors = ask(
        pricer_of(held_climb(), auction), *impressions, auction=auction, id="r", dry_run=False
    ).floors
    assert {(each.arm, each.floor) for each in floors} == {("held-out", 0.5)}
    assert {told.floor for each in floors for told in each.bidder_floors} == {0.5}


def test_outside_the_experiment_a_risk_is_answered_in_a_held_out_cell_too():
    impression = {"placement": {"id": "c"}, "current_floor": 0.5}
    assert decided(pricer_of(held_climb(), SECOND), impression, risk=0.3)[1] == "risk"


@pytest.mark.parametrize("auction", Auction)
def test_a_walk_back_keeps_a_share_of_each_move(auction):
    climb = held_climb()
    climb.floors.steps[:] = 0
    before = price_table(pricer_of(climb, auction), ROWS, auction)["recommended_floor"]
    climb.cells.kept[0] = 0.25
    after = price_table(pricer_of(climb, auction), ROWS, auction)["recommended_floor"]
    assert (
        after[0] == pytest.approx(0.5 + (before[0] - 0.5) / 4, abs=0.006)
        and after[1] == before[1] != 0.5
    )


def test_the_budget_gives_explored_requests_to_the_model_arm_alone():
    climb, arms = climb_for(PLACES), []
    impressions = [{"user": {"id": str(user)}, "current_floor": 0.5} for user in range(1000)]
    for share in (1, 0.1):
        climb.round.explore_share[...] = share
        experiment = {"explore": 0.4, "arms": [{"name": "bold", "share": 0.2, "risk": 0.6}]}
        floors = ask(
            pricer_of(climb, SECOND, experiment=experiment), *impressions, id="r", dry_run=False
        ).floors
        arms.append([each.arm for each in floors])
    assert arms[1].count("explore") == pytest.approx(100, abs=30)
    assert {pair for pair in zip(*arms, strict=True) if pair[0] != pair[1]} == {
        ("explore", "model")
    }


def test_a_paused_site_gets_its_current_floor_and_the_others_do_not():
    rows = ROWS[[0, 0]].with_columns(domain=pl.Series(["www.Bad.example", "good.example"]))
    pricer = pricer_of(
        held_climb(),
        paused=[Site(FIRST, "domain", "bad.example"), Site(SECOND, "domain", "good.example")],
    )
    assert price_table(pricer, rows, FIRST)["recommended_floor", "reason"].rows() == [
        (0.5, "paused"),
        (1.2, "settled"),
    ]
    assert price_bidders(pricer, rows, NAMES).floors.tolist() == [[0.5] * 4, [1.2] * 4]
