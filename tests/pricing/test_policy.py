import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorcast.auction import Auction
from floorcast.errors import ModelError, RequestError
from floorcast.model_store.manifest import Curve
from floorcast.pricing._counters import PricingCounters
from floorcast.pricing.pricer import Pricer
from floorcast.protos.floors_pb2 import REASON_HEADER_BID, REASON_REVENUE
from floorcast.settings import Settings
from tests.pricing.known_market import TICKS, KnownMarket, ask, decided
from tests.pricing.test_levels import shifted_by

seeds, cents = st.integers(0, 1000), st.integers(0, 500).map(lambda count: count / 100)
MARKET = KnownMarket()


def header(price):
    return {"header_bids": [{"price": price / 2}, {"price": price}]}


@given(seeds, st.floats(0.041, 0.95), st.sampled_from(Auction))
def test_risk_gives_the_highest_cent_within_it(seed, risk, auction):
    market = KnownMarket(auction, seed, supported_range=(0, 5))
    (answer,) = ask(market.pricer(), auction=auction, risk=risk).floors
    assert answer.failure_rate <= risk < market.failure_rate(round(answer.floor + 0.01, 2)) + 1e-7
    assert answer.failure_rate == pytest.approx(market.failure_rate(answer.floor), abs=1e-6)


@given(seeds, cents, cents, st.sampled_from(Auction))
def test_expected_revenue_is_that_of_the_floor_returned(seed, floor, header_bid, auction):
    market = KnownMarket(auction, seed)
    impression = {"current_floor": floor, "probe_floor": header_bid} | header(header_bid)
    (answer,) = ask(market.pricer(policy={"off": True}), impression, auction=auction).floors
    assert answer.floor == floor
    assert answer.expected_revenue == pytest.approx(market.revenue(floor, header_bid), abs=1e-4)
    assert answer.failure_rate_at_probe == pytest.approx(market.failure_rate(header_bid), abs=1e-6)


@given(seeds, cents, st.none() | st.floats(0.3, 0.9), st.none() | st.floats(0.1, 0.9))
def test_revenue_picks_the_best_allowed_floor(seed, header_bid, risk, soft_quantile):
    market = KnownMarket(seed=seed)
    pricer = market.pricer(policy={"soft_floor_quantile": soft_quantile})
    (answer,) = ask(pricer, header(header_bid), risk=risk, objective=2).floors
    soft = decided(market.pricer(), risk=soft_quantile)[0] if soft_quantile else 0
    allowed = [
        floor
        for floor in TICKS / 100
        if header_bid <= floor <= 4 and market.failure_rate(floor) <= (risk or 1)
    ]
    best = max(market.revenue(floor, header_bid, soft) for floor in [header_bid, *allowed])
    assert answer.floor >= header_bid
    assert answer.soft_floor == (soft if soft > answer.floor else 0)
    assert answer.expected_revenue == pytest.approx(
        market.revenue(answer.floor, header_bid, soft), abs=1e-4
    )
    assert answer.expected_revenue >= best - 1e-4
    assert answer.failure_rate <= (risk or 1) or answer.floor == header_bid


FREE = decided(MARKET.pricer(), risk=0.5)[0]


@pytest.mark.parametrize(
    ("policy", "impression", "expected"),
    [
        ({}, {}, (FREE, "risk")),
        ({"off": True, "min_floor": 3}, {"current_floor": 0.2, "min_floor": 0.1}, (0.2, "off")),
        ({"off": True, "default_floor": 0.3}, {}, (0.3, "off")),
        ({"max_floor": 0.1}, {"min_floor": 0.3}, (0.3, "request_minimum")),
        ({"max_floor": 0.1}, {"min_floor": 0.3} | header(0.4), (0.4, "header_bid")),
        ({"max_floor": 0.1, "max_step": 0.1}, {"current_floor": 1}, (0.1, "maximum")),
        ({"min_floor": 0.3, "max_step": 0.1}, {"current_floor": 0.1}, (0.3, "minimum")),
        ({"max_step": 0.125}, {"current_floor": 0.25}, (0.375, "largest_step")),
        ({"max_step": 0.125, "default_floor": 0.25}, {}, (0.375, "largest_step")),
        ({"max_step": 0.125}, {}, (FREE, "risk")),
        ({"max_step": 1}, {"current_floor": 9}, (8, "risk_unreachable")),
        ({"min_floor": 4.2}, {}, (4.2, "risk_unreachable")),
        ({}, {"placement": {"media_type": "video"}, "current_floor": 7}, (7, "unfamiliar")),
        ({}, {"placement": {"media_type": "Banner"}}, (FREE, "risk")),
    ],
)
def test_limits_apply_in_their_order(policy, impression, expected):
    assert decided(MARKET.pricer(policy=policy), impression, risk=0.5) == expected


@pytest.mark.parametrize(
    ("supported", "risk", "expected"),
    [
        ((0.2, 0.3), 0.9, (0.3, "supported_range")),
        ((0.2, 0.3), 0.01, (0.2, "risk_unreachable")),
        ((0.3, 0.3), None, (0.3, "supported_range")),
        ((0, 4), 0.01, (0, "risk_unreachable")),
    ],
)
def test_supported_range(supported, risk, expected):
    assert decided(KnownMarket(supported_range=supported).pricer(), risk=risk) == expected


def test_the_request_outranks_the_settings_for_risk_and_objective():
    pricer = MARKET.pricer(policy={"risk": 0.1})
    assert decided(pricer) == decided(MARKET.pricer(), risk=0.1) != decided(pricer, risk=0.5)
    pricer = MARKET.pricer(policy={"objective": "revenue"})
    assert decided(pricer, risk=0.99)[1] == "revenue"
    assert decided(pricer, risk=0.5, objective=1) == (FREE, "risk")
    with pytest.raises(RequestError, match=r"^risk:"):
        decided(pricer, objective=1)


def test_first_price_revenue_moves_a_floor_only_on_evidence():
    first = {"auction": Auction.FIRST}
    fixed = KnownMarket(Auction.FIRST).pricer()
    assert decided(fixed, {"current_floor": 3}, **first) == (3, "no_evidence")
    assert decided(fixed, header(0.7), **first) == (0.7, "header_bid")
    assert decided(fixed, {"current_floor": 4}, risk=0.5, objective=2, **first) == (FREE, "risk")

    responding = KnownMarket(Auction.FIRST, curves=(Curve.TOP, Curve.REVENUE))
    responding.at_knots[1] = 2 - np.abs(TICKS - 80) / 400
    (answer,) = ask(responding.pricer(), {"current_floor": 3}, **first).floors
    assert (answer.floor, answer.expected_revenue, answer.reason) == (0.8, 2, REASON_REVENUE)


def test_no_model_gives_the_fallback_floor():
    pricer = Pricer(Settings(policy={"default_floor": 0.3}), {})
    response = ask(pricer, {"id": "a", "current_floor": 0.0}, {"id": "é"}, id="r1", risk=0.2)
    assert [(each.impression_id, each.floor) for each in response.floors] == [("a", 0), ("é", 0.3)]
    assert (response.id, response.model_version, response.currency) == ("r1", "", "USD")
    assert response.floors[0].HasField("floor") and not response.floors[0].HasField("failure_rate")
    assert decided(Pricer(Settings(), {})) == (0, "no_model")


def test_a_paused_auction_gives_the_fallback_floor():
    assert decided(MARKET.pricer(paused=[Auction.SECOND]), {"current_floor": 2}) == (2, "paused")
    assert decided(MARKET.pricer(paused=[Auction.FIRST]), risk=0.5) == (FREE, "risk")


def test_a_model_that_cannot_tell_revenue_says_so():
    pricer = KnownMarket(curves=(Curve.TOP,), supports_revenue=False).pricer()
    assert not ask(pricer, risk=0.5).floors[0].HasField("expected_revenue")
    with pytest.raises(ModelError, match="cannot tell what a floor earns"):
        ask(pricer)


def test_other_currencies_are_converted_or_refused():
    pricer = MARKET.pricer(rates={"jpy": 0.007}, policy={"max_floor": 3})
    for terms in ({"risk": 0.5}, {}, {"risk": 0.999}):
        dollars, yen = (ask(pricer, currency=name, **terms) for name in ("", "jpy"))
        assert (dollars.currency, yen.currency) == ("USD", "JPY")
        dollars, yen = dollars.floors[0], yen.floors[0]
        assert yen.floor * 0.007 == pytest.approx(dollars.floor)
        assert yen.expected_revenue * 0.007 == pytest.approx(dollars.expected_revenue)
        assert yen.failure_rate == dollars.failure_rate
    with pytest.raises(RequestError, match=r"^currency: 'EUR'"):
        ask(pricer, currency="EUR")
    with pytest.raises(ModelError, match="prices are in EUR"):
        KnownMarket(currency="EUR").pricer()


@pytest.mark.parametrize(
    ("policy", "supported", "dollars", "reason"),
    [
        ({"min_floor": 3}, (0, 4), 3, "risk_unreachable"),
        ({"default_floor": 0.25, "off": True}, (0, 4), 0.25, "off"),
        ({"default_floor": 0.25, "max_step": 0.125}, (0, 4), 0.375, "largest_step"),
        ({}, (3, 4), 3, "risk_unreachable"),
    ],
)
def test_limits_are_converted_to_the_callers_currency(policy, supported, dollars, reason):
    pricer = KnownMarket(supported_range=supported).pricer(rates={"JPY": 1 / 128}, policy=policy)
    assert decided(pricer, risk=0.5, currency="JPY") == (128 * dollars, reason)


@given(st.floats(0.05, 0.8), st.floats(0.001, 900))
def test_rounding_in_another_currency_never_breaks_the_risk(risk, rate):
    pricer = MARKET.pricer(rates={"XXX": rate})
    (answer,) = ask(pricer, risk=risk, currency="XXX").floors
    assert (
        answer.failure_rate <= risk and answer.floor * rate <= decided(pricer, risk=risk)[0] + 1e-9
    )


def test_a_minimum_on_the_same_cent_as_the_floor_is_within_the_risk():
    assert decided(MARKET.pricer(), {"min_floor": FREE + 1e-9}, risk=0.5) == (FREE + 1e-9, "risk")


def test_curves_that_cross_are_read_as_equal():
    crossed, equal = KnownMarket(), KnownMarket()
    crossed.at_knots[1], equal.at_knots[1] = crossed.at_knots[0] ** 2, equal.at_knots[0]
    assert ask(crossed.pricer()) == ask(equal.pricer())


def test_a_learned_revenue_curve_gains_the_header_bid_and_follows_drift():
    first = {"auction": Auction.FIRST}
    market = KnownMarket(Auction.FIRST, curves=(Curve.TOP, Curve.REVENUE))
    market.at_knots[1] = 2
    (answer,) = ask(market.pricer(), header(0.7), risk=0.5, **first).floors
    assert answer.expected_revenue == pytest.approx(2 + 0.7 * answer.failure_rate)

    drift = shifted_by(np.log(2))
    (answer,) = ask(market.pricer(drifts={Auction.FIRST: drift}), risk=0.5, **first).floors
    assert answer.expected_revenue == pytest.approx(2 * 2)


def test_long_ids_and_many_impressions_come_back_in_order():
    ids = ["x" * (7 * number) for number in range(300)]
    response = ask(MARKET.pricer(), *({"id": each} for each in ids), id="y" * 16_000)
    assert [floor.impression_id for floor in response.floors] == ids
    assert not ask(MARKET.pricer(), impressions=[]).floors


def test_tally_counts_reasons_floors_and_unseen_values():
    counters = PricingCounters()
    ask(MARKET.pricer(pricing_counters={Auction.SECOND: counters}), header(5), header(60))
    assert (counters.reasons[REASON_HEADER_BID], counters.floor_sum) == (2, 65)
    assert np.flatnonzero(counters.floors).tolist() == [8, 12]
    assert counters.unseen.sum() == counters.looked_up.sum() == 2


names = st.sampled_from([None, "a", "b"])
rules = st.fixed_dictionaries(
    {"placement_id": names, "domain": names, "device": st.sampled_from(["a", "b"]) | names},
    optional={"default_floor": cents, "off": st.booleans()},
).filter(lambda rule: rule["placement_id"] or rule["domain"] or rule["device"])


@given(st.lists(rules, max_size=8), names, names, names)
def test_the_last_matching_rule_decides_each_key(rules, placement, domain, device):
    values = {"placement_id": placement, "domain": domain, "device": device}
    matching = [rule for rule in rules if all(rule[key] in (None, values[key]) for key in values)]
    floor = [9.0, *(rule["default_floor"] for rule in matching if "default_floor" in rule)][-1]
    reason = "off" if any(rule.get("off") for rule in matching) else "no_model"
    pricer = Pricer(Settings(policy={"default_floor": 9, "rules": rules}), {})
    impression = {
        "placement": {"id": placement},
        "page": {"domain": domain},
        "user": {"device": device},
    }
    assert decided(pricer, impression) == (floor, reason)


def test_a_rule_matches_any_spelling_of_a_country():
    pricer = MARKET.pricer(policy={"rules": [{"country": "United States", "max_floor": 0.1}]})
    assert decided(pricer, {"user": {"country": "USA"}}) == (0.1, "maximum")


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"policy": {"off": True}}, "off"),
        ({"paused": ["second"]}, "paused"),
        ({"experiment": {"shadow": True}}, "shadow"),
        ({"experiment": {"control": 1, "explore": 0}}, "control"),
    ],
)
def test_the_requests_minimum_binds_in_every_state_and_arm(state, reason):
    impression = {"current_floor": 0.5, "min_floor": 3}
    assert decided(MARKET.pricer(**state), impression, id="r", dry_run=False) == (3, reason)


@given(cents, cents, cents)
def test_a_pause_keeps_the_limits_that_hold_with_no_model(current, header_bid, least):
    policy = {"min_floor": least, "max_floor": least + 1, "max_step": 0.5}
    impression = {"current_floor": current} | header(header_bid)
    floor, _ = decided(Pricer(Settings(policy=policy), {}), impression)
    assert decided(MARKET.pricer(["second"], policy=policy), impression) == (floor, "paused")


@pytest.mark.parametrize("auction", Auction)
@pytest.mark.parametrize(
    "asked", [{}, {"risk": 0.6}, {"risk": 0.6, "objective": "OBJECTIVE_REVENUE"}]
)
def test_no_request_or_arm_exceeds_max_risk(auction, asked):
    market = KnownMarket(auction, supported_range=(2, 4))
    pricer = market.pricer(
        policy={"rules": [{"domain": "a.example", "max_risk": 0.1}]},
        experiment={
            "control": 0,
            "explore": 0.4,
            "arms": [{"name": "bold", "share": 0.3, "risk": 0.9}],
        },
    )

    def failure_rates(domain):
        users = [
            {"user": {"id": str(n)}, "page": {"domain": domain}, "current_floor": 3}
            for n in range(200)
        ]
        floors = ask(pricer, *users, auction=auction, dry_run=False, **asked).floors
        assert {each.arm for each in floors} == {"model", "explore", "bold"}
        return [market.failure_rate(each.floor) for each in floors]

    assert 0.09 < max(failure_rates("a.example")) <= 0.1 + 1e-6 < min(failure_rates("b.example"))


def test_a_rule_for_the_risk_objective_needs_a_risk():
    rule = {"domain": "a.example", "objective": "risk"}
    with pytest.raises(ValueError, match=r"the rule for domain 'a\.example' has .* but no risk"):
        Settings(policy={"rules": [rule]})
    for policy in ({"risk": 0.2, "rules": [rule]}, {"rules": [rule | {"max_risk": 0.2}]}):
        found = decided(MARKET.pricer(policy=policy), {"page": {"domain": "a.example"}})
        assert found == decided(MARKET.pricer(), risk=0.2)
