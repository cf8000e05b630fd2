from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from floorcast.auction import Auction
from floorcast.errors import RequestError
from floorcast.pricing.bidder_table import price_bidders, probe_bidders
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.shared_floors import appraise
from floorcast.settings import Settings
from tests.pricing.known_bidders import NAMES, KnownBidders
from tests.pricing.known_market import KnownMarket, ask

BIDDERS = KnownBidders()
PRICER = BIDDERS.pricer()
IMPRESSION = {"bidders": NAMES, "current_floor": 0.4}


def answer(pricer=PRICER, impression=None, **fields):
    fields = {"auction": Auction.FIRST} | fields
    return ask(pricer, IMPRESSION | (impression or {}), **fields).floors[0]


def floors(found):
    return [each.floor for each in found.bidder_floors]


@settings(derandomize=True, max_examples=20, deadline=None)
@given(
    st.lists(st.sampled_from([0, 0.01, 0.3, 0.77, 1.2, 2, 50]), min_size=4, max_size=4),
    st.sampled_from([0, 0.5]),
)
def test_the_figures_are_those_of_drawn_bids(own, header_bid):
    row = pl.DataFrame({"header_bids": [[float(header_bid)]]})
    found = probe_bidders(PRICER, row, NAMES, np.array([own]))
    failure, revenue = BIDDERS.figures(own, header_bid)
    assert found.failure_rate[0] == pytest.approx(failure, abs=0.005)
    assert found.expected_revenue[0] == pytest.approx(revenue, rel=0.02, abs=0.002)


def test_a_bidder_adds_what_the_auction_would_lose_without_it():
    row, own = pl.DataFrame({"country": ["us"]}), np.array([[1.1, 0.9, 0, 0.4]])
    found = probe_bidders(PRICER, row, NAMES, own)
    without = probe_bidders(PRICER, row, NAMES, own * [np.nan, 1, 1, 1])
    lost = found.expected_revenue - without.expected_revenue
    assert found.contributions[0, 0] == pytest.approx(lost[0], rel=1e-3)
    assert found.bid_chances[0, 2] == pytest.approx(0.6, abs=0.001)


def test_the_worth_of_one_bidders_other_floor_is_what_probing_it_loses():
    rows, prices = pl.DataFrame({"header_bids": [[0.3], None]}), [0.4, 0.7, 1.6, 2.5]
    (found,) = appraise(PRICER, rows, Auction.FIRST, None, prices, NAMES[:3])
    best = price_bidders(PRICER, rows, NAMES)
    assert (found.floor == best.floors[:, :3]).all() and found.worth.min() < -0.05
    for (row, bidder, at), worth in np.ndenumerate(found.worth):
        floors = best.floors.copy()
        floors[row, bidder] = prices[at]
        gain = probe_bidders(PRICER, rows, NAMES, floors).expected_revenue - best.expected_revenue
        assert (worth < 0) == (prices[at] != best.floors[row, bidder])
        assert worth == pytest.approx(min(gain[row], 0), abs=3e-4)


def test_only_bidders_that_respond_are_pushed_and_nearly_as_far_as_is_best():
    found = answer(impression={"bidders": [*NAMES, "new", " MEETS"]})
    assert [each.bidder for each in found.bidder_floors] == [*NAMES, "new", " MEETS"]
    meets, shades, *rest = floors(found)
    assert rest == [0, found.floor, found.floor, meets] and found.floor == 0.4
    base, earned = (BIDDERS.figures([*pair, 0, 0.4])[1] for pair in ((0, 0), (meets, shades)))
    trials = product(np.arange(0.7, 1.6, 0.15), repeat=2)
    best = max(BIDDERS.figures([*pair, 0, 0.4])[1] for pair in trials)
    assert earned - base > 0.95 * (best - base) > 0.02
    assert found.expected_revenue == pytest.approx(earned, rel=0.02)
    table = price_bidders(PRICER, pl.DataFrame({"current_floor": [0.4]}), NAMES)
    assert table.floors[0].tolist() == floors(found)[:4]


def test_a_request_that_names_none_is_answered_as_by_a_model_without_bidders():
    plain = KnownMarket(Auction.FIRST).pricer()
    assert answer(impression={"bidders": []}, risk=0.3) == answer(plain, {"bidders": []}, risk=0.3)


@pytest.mark.parametrize("ladder", [None, [0, 0.25, 0.5, 0.75, 1, 1.5]])
@pytest.mark.parametrize("risk", [0.1, 0.105, 0.11])
def test_the_risk_is_that_no_bidder_meets_its_own_floor(risk, ladder):
    assert answer().failure_rate > 0.115
    found = answer(BIDDERS.pricer(policy={"ladder": ladder}), risk=risk)
    assert found.failure_rate <= risk and BIDDERS.figures(floors(found))[0] < risk + 0.003
    assert set(floors(found)) <= set(ladder) if ladder else found.failure_rate > risk - 0.005


def test_guardrails_bind_each_bidder_and_rules_may_name_one():
    rules = [
        {"bidder": "Meets", "max_floor": 0.85},
        {"bidder": "shades", "country": "de", "off": True},
        {"bidder": "new", "min_floor": 2},
    ]
    pricer = BIDDERS.pricer(policy={"min_floor": 0.1, "rules": rules})
    named = {"bidders": [*NAMES, "new"]}
    found = answer(pricer, named | {"user": {"country": "DE"}})
    assert floors(found) == [0.85, 0.4, 0.1, 0.4, 2] and found.floor == 0.4
    assert floors(answer(pricer, named))[1] > 0.6
    assert min(floors(answer(pricer, {"header_bids": [{"price": 0.8}]}))) == 0.8
    with pytest.raises(ValidationError, match="risk is for a whole auction"):
        Settings(policy={"rules": [{"bidder": "a", "risk": 0.1}]})


def test_control_shadow_a_pause_and_no_model_keep_the_current_floor():
    shadow = answer(BIDDERS.pricer(experiment={"shadow": True}))
    assert [each.shadow_floor for each in shadow.bidder_floors] == floors(answer())
    control = BIDDERS.pricer(experiment={"control": 1, "explore": 0})
    for found in (
        shadow,
        answer(control, dry_run=False, id="r"),
        answer(BIDDERS.pricer(paused=[Auction.FIRST])),
        answer(BIDDERS.pricer(policy={"off": True})),
        answer(Pricer(Settings(), {})),
    ):
        assert floors(found) == [0.4] * 4


def test_second_price_keeps_one_floor():
    found = answer(
        KnownMarket().pricer(experiment={"explore": 0.95}),
        auction=Auction.SECOND,
        dry_run=False,
        id="r",
    )
    assert floors(found) == [found.floor] * 4 and found.arm == "explore"


def test_floors_are_in_the_callers_currency():
    found = answer(BIDDERS.pricer(rates={"EUR": 2}), {"current_floor": 0.2}, currency="EUR")
    assert floors(found) == pytest.approx(np.divide(floors(answer()), 2))
    assert found.expected_revenue == pytest.approx(answer().expected_revenue / 2)


def test_each_bidder_draws_its_own_floor_within_the_most_risk():
    def drawn(**policy):
        pricer = BIDDERS.pricer(experiment={"control": 0, "explore": 1}, policy=policy)
        impressions = [IMPRESSION | {"id": str(number)} for number in range(1000)]
        terms = {"auction": Auction.FIRST, "dry_run": False}
        return [each for id in "abcde" for each in ask(pricer, *impressions, id=id, **terms).floors]

    own = np.array([floors(each) for each in drawn()])
    assert [len(set(column)) for column in own.T] == [9] * 4
    assert np.abs(np.corrcoef(own.T) - np.eye(4)).max() < 0.05
    assert np.unique(own[:, 0])[4] == floors(answer())[0]
    assert max(each.failure_rate for each in drawn(max_risk=0.2)) <= 0.2


def test_the_most_risk_binds_the_draws_of_bidders_that_the_model_does_not_know():
    market = KnownMarket(Auction.FIRST)
    pricer = market.pricer(experiment={"control": 0, "explore": 1}, policy={"max_risk": 0.1})
    impressions = [IMPRESSION | {"id": str(number), "current_floor": 3} for number in range(50)]
    drawn = ask(pricer, *impressions, auction=Auction.FIRST, dry_run=False, id="r").floors
    assert 0.05 < market.failure_rate(max(max(floors(each)) for each in drawn)) <= 0.1


def test_up_to_two_hundred_bidders():
    names = [f"b{number}" for number in range(196)]
    assert len(floors(answer(impression={"bidders": names + NAMES}))) == 200
    with pytest.raises(RequestError, match=r"impressions\[0\].bidders: .* limit of 200"):
        answer(impression={"bidders": [*names, *NAMES, "one more"]})
