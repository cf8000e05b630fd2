from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floorcast.pricing.pricer import Pricer
from floorcast.protos.floors_pb2 import REASON_CONTROL, REASON_SHADOW
from floorcast.settings import Settings
from tests.pricing.known_market import KnownMarket, ask, decided

MARKET = KnownMarket()


def answers(pricer, users=1000, impression=None, **fields):
    floors = []
    for start in range(0, users, 1000):
        impressions = [
            {"user": {"id": f"u{number}"}, "current_floor": 0.4} | (impression or {})
            for number in range(start, start + 1000)
        ]
        floors += ask(pricer, *impressions, **{"id": "r", "dry_run": False} | fields).floors
    return floors


def arms(floors):
    return [floor.arm for floor in floors]


def test_shares_are_what_was_asked_for():
    pricer = MARKET.pricer(experiment={"arms": [{"name": "bold", "share": 0.2, "risk": 0.6}]})
    floors = answers(pricer, 20_000, risk=0.2)
    shares = {arm: count / len(floors) for arm, count in Counter(arms(floors)).items()}
    expected = {"control": 0.05, "explore": 0.05, "bold": 0.2, "model": 0.7}
    assert shares == pytest.approx(expected, abs=0.007)
    by_arm = {floor.arm: floor.floor for floor in floors}
    assert (
        by_arm["bold"]
        == decided(pricer, risk=0.6)[0]
        > by_arm["model"]
        == decided(pricer, risk=0.2)[0]
    )


def test_a_full_holdout_changes_nothing_and_none_holds_out_none():
    held = MARKET.pricer(experiment={"control": 1, "explore": 0}, policy={"min_floor": 1})
    assert {(each.floor, each.reason, each.arm) for each in answers(held)} == {
        (0.4, REASON_CONTROL, "control")
    }
    assert set(arms(answers(MARKET.pricer(experiment={"control": 0, "explore": 0})))) == {"model"}


def test_arms_follow_the_user_and_the_salt_on_any_replica():
    first = answers(MARKET.pricer())
    assert first == answers(MARKET.pricer())
    assert arms(first) == arms(answers(MARKET.pricer(), id="another"))
    assert arms(first) != arms(answers(MARKET.pricer(experiment={"salt": "new"})))


def test_a_roll_out_only_moves_users_from_control_to_the_model():
    early, late = (arms(answers(MARKET.pricer(experiment={"control": c}))) for c in (0.8, 0.3))
    assert {pair for pair in zip(early, late, strict=True) if pair[0] != pair[1]} == {
        ("control", "model")
    }


def test_without_a_user_the_request_id_decides():
    pricer, impression = MARKET.pricer(), {"current_floor": 1}
    pairs = [
        arms(ask(pricer, impression, impression, id=str(n), dry_run=False).floors)
        for n in range(300)
    ]
    assert {tuple(pair) for pair in pairs} == {
        (arm, arm) for arm in ("model", "control", "explore")
    }
    assert arms(ask(pricer, impression, dry_run=False).floors) == [""]


@pytest.mark.parametrize(
    ("settings", "impression", "fields"),
    [
        ({}, {"current_floor": None}, {}),
        ({}, {}, {"dry_run": True}),
        ({"policy": {"off": True}}, {}, {}),
        ({"paused": ["second"]}, {}, {}),
    ],
)
def test_some_impressions_join_no_experiment(settings, impression, fields):
    assert set(arms(answers(MARKET.pricer(**settings), impression=impression, **fields))) == {""}


def test_fallback_answers_are_never_control():
    floors = answers(Pricer(Settings(), {}))
    assert 20 < arms(floors).count("control") < 80
    assert all((each.arm == "control") == (each.reason == REASON_CONTROL) for each in floors)


@pytest.mark.parametrize("request_id", ["r", ""])
def test_exploration_needs_no_model_and_records_true_probabilities(request_id):
    settings = Settings(experiment={"control": 0, "explore": 1}, policy={"max_floor": 0.5})
    floors = answers(Pricer(settings, {}), 9000, id=request_id)
    counts = Counter((each.floor, each.floor_probability) for each in floors)
    assert sorted(floor for floor, _ in counts) == [
        0.13,
        0.15,
        0.18,
        0.21,
        0.25,
        0.3,
        0.35,
        0.42,
        0.5,
    ]
    for (_, probability), count in counts.items():
        assert count / len(floors) == pytest.approx(probability, abs=0.012)


def test_exploration_leaves_the_supported_range_and_a_floor_of_zero():
    everyone = {"control": 0, "explore": 1}
    floors = [
        each.floor
        for each in answers(KnownMarket(supported_range=(1, 1)).pricer(experiment=everyone))
    ]
    assert (min(floors), max(floors)) == (0.5, 2)
    floors = answers(Pricer(Settings(experiment=everyone), {}), impression={"current_floor": 0})
    assert (min(each.floor for each in floors), max(each.floor for each in floors)) == (0.05, 0.2)


def test_the_lowest_explored_floors_are_converted_to_the_callers_currency():
    settings = Settings(experiment={"control": 0, "explore": 1}, rates={"JPY": 0.01})
    floors = answers(Pricer(settings, {}), impression={"current_floor": 1}, currency="JPY")
    assert max(each.floor for each in floors) == 20


@given(
    st.floats(0, 20),
    st.floats(0, 5),
    st.floats(0, 5),
    st.floats(0.3, 30),
    st.sampled_from(["", "EUR"]),
)
@settings(max_examples=30)
def test_an_answer_tells_what_its_floor_was_drawn_around(current, least, header, room, currency):
    lowest = max(least, header)
    config = {"experiment": {"control": 0, "explore": 1}, "rates": {"EUR": 1}}
    pricer = MARKET.pricer(policy={"max_floor": lowest + room}, **config)
    impression = {"current_floor": current, "min_floor": least, "header_bids": [{"price": header}]}
    drawn = answers(pricer, impression=impression, currency=currency)
    floors, chances = zip(*sorted({(d.floor, d.floor_probability) for d in drawn}), strict=True)
    assert len(floors) == 9 and lowest <= floors[0] and floors[-1] <= lowest + room
    assert sum(chances) == pytest.approx(1)
    assert {each.explore_centre for each in drawn} == {floors[4]}


def test_there_is_no_centre_where_nothing_is_drawn():
    pinned = Settings(experiment={"control": 0, "explore": 1}, policy={"max_step": 0})
    for config, arm in (
        (pinned, "explore"),
        (Settings(experiment={"control": 1, "explore": 0}), "control"),
    ):
        floors = answers(Pricer(config, {}))
        assert {(each.arm, each.HasField("explore_centre")) for each in floors} == {(arm, False)}


def test_shadow_mode_changes_no_floor():
    floors = answers(MARKET.pricer(experiment={"shadow": True}), risk=0.5)
    expected = (0.4, decided(MARKET.pricer(), risk=0.5)[0], REASON_SHADOW, "")
    assert {(each.floor, each.shadow_floor, each.reason, each.arm) for each in floors} == {expected}
