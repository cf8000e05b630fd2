import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from floorcast.auction import Auction
from floorcast.pricing.pricer import Pricer
from floorcast.settings import Settings
from tests.pricing.known_market import KnownMarket, ask, decided
from tests.pricing.test_arms import answers

MARKET = KnownMarket()
LADDER = [0, 0.2, 0.35, 0.5, 0.75, 1, 1.4, 2, 3]
cents = st.integers(0, 400).map(lambda cents: cents / 100)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sets(cents, min_size=1, max_size=12), st.floats(0.05, 0.95))
def test_each_objective_takes_the_best_step_within_the_risk(ladder, risk):
    pricer = MARKET.pricer(policy={"ladder": list(ladder)})
    safe = [step for step in ladder if MARKET.failure_rate(step) <= risk]
    if not safe:
        assert decided(pricer, risk=risk) == (min(ladder), "risk_unreachable")
        return
    assert decided(pricer, risk=risk)[0] == max(safe)
    floor, _ = decided(pricer, risk=risk, objective="OBJECTIVE_REVENUE")
    assert floor in safe
    assert MARKET.revenue(floor) == pytest.approx(max(map(MARKET.revenue, safe)), abs=1e-5)


@pytest.mark.parametrize(
    ("policy", "impression", "floor"),
    [
        ({}, {"current_floor": 0.6}, 0.5),
        ({"min_floor": 0.55}, {"current_floor": 0.6}, 0.75),
        ({"max_floor": 0.7}, {"current_floor": 0.7}, 0.5),
        ({"max_step": 0.05}, {"current_floor": 0.65}, 0.5),
        ({"max_floor": 0.7}, {"header_bids": [{"price": 0.6}]}, 0.75),
        ({}, {"header_bids": [{"price": 9}]}, 3),
        ({}, {"min_floor": 9}, 9),
        ({"off": True}, {"current_floor": 0.6}, 0.6),
        (
            {"rules": [{"country": "de", "ladder": [9, 0.7]}]},
            {"current_floor": 0.6, "user": {"country": "DE"}},
            0.7,
        ),
    ],
)
@pytest.mark.parametrize("paused", [(), (Auction.SECOND,)])
def test_a_fallback_floor_goes_to_the_nearest_step_allowed(policy, impression, floor, paused):
    pricer = Pricer(Settings(policy={"ladder": LADDER} | policy), {}, paused)
    assert decided(pricer, impression)[0] == floor


def test_steps_are_in_the_gateways_currency():
    pricer = MARKET.pricer(policy={"ladder": LADDER}, rates={"EUR": 2})
    (in_euros,) = ask(pricer, risk=0.4, currency="EUR").floors
    assert in_euros.floor == decided(pricer, risk=0.4)[0] / 2


@pytest.mark.parametrize("current", [0, 0.35, 1, 1.4])
@pytest.mark.parametrize("ladder", [LADDER, (np.arange(80) / 20).tolist()])
def test_explored_floors_are_steps_and_tell_their_centre(ladder, current):
    config = Settings(policy={"ladder": ladder}, experiment={"control": 0, "explore": 1})
    pricer = Pricer(config, {})
    drawn = answers(pricer, impression={"current_floor": current})
    floors, chances = zip(*{(d.floor, d.floor_probability) for d in drawn}, strict=True)
    assert len(floors) >= 2 and set(floors) <= set(ladder)
    assert sum(chances) == pytest.approx(1)
    (centre,) = {each.explore_centre for each in drawn}
    assert centre in floors
    assert centre == pytest.approx(max(current, min(s for s in ladder if s >= 0.1)), abs=0.051)


def test_a_ladder_needs_a_step_within_the_bounds():
    with pytest.raises(ValidationError, match="no step from min_floor to max_floor"):
        Settings(policy={"ladder": [1, 3], "min_floor": 1.5, "max_floor": 2})
