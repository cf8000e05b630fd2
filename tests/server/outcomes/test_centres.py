"""What an explored floor was drawn around goes out with the answer, and comes back to the log."""

import json

import pytest

from floorcast.client import FloorClient
from floorcast.protos import floors_pb2 as pb
from floorcast.settings import Settings
from tests.gateway import PATIENCE, Gateway, eventually
from tests.stores import load_log

SETTINGS = """
rates.EUR = 2
experiment = {control = 0, explore = 1}
[policy]
min_floor = 0.2
rules = [
    {bidder = "capped", max_floor = 1},
    {bidder = "stepped", ladder = [0.4, 0.8, 1.2, 2.4, 3.6]},
    {bidder = "exempt", off = true},
]
"""
CURRENT_FLOOR = 2
# The cap leaves room for twice a margin of 0.40, and the ladder has no step at the current floor.
CENTRES = {"plain": CURRENT_FLOOR, "capped": 0.6, "stepped": 2.4, "exempt": None}


@pytest.fixture
def exploring(tmp_path):
    options = ["--log-dir", tmp_path / "logs"]
    with Gateway(tmp_path / "models", tmp_path, SETTINGS, options=options) as gateway:
        yield gateway


def outcomes_for(gateway, bidders=(), request_id="r", currency="", auction=1):
    """Ask for 40 floors, and make each answer an outcome that has not been reported yet."""
    request = pb.GetFloorsRequest(id=request_id, auction=auction, currency=currency)
    for name in map(str, range(40)):
        request.impressions.add(
            id=name, user={"id": name}, current_floor=CURRENT_FLOOR, bidders=bidders
        )
    with FloorClient(gateway.address, timeout=PATIENCE) as client:
        floors = client.get_floors(request).floors
    report = pb.ReportOutcomesRequest(auction=auction, currency=currency)
    for impression, floor in zip(request.impressions, floors, strict=True):
        outcome = report.outcomes.add(
            request_id=request_id,
            impression=impression,
            floor=floor.floor,
            arm=floor.arm,
            floor_probability=floor.floor_probability,
            explore_centre=floor.explore_centre or None,
        )
        for own in floor.bidder_floors:
            centre = own.explore_centre or None
            outcome.bids.add(bidder=own.bidder, floor=own.floor, explore_centre=centre)
    return report


def logged(folder):
    lines = (line for file in folder.glob("logs/*/*.jsonl") for line in file.open())
    return list(map(json.loads, lines))


@pytest.mark.parametrize("bidders", [[], list(CENTRES)])
@pytest.mark.parametrize("change", ["no user id", "impression's minimum", "configured minimum"])
def test_the_logged_centre_is_that_of_the_draw(exploring, tmp_path, bidders, change):
    report = outcomes_for(exploring, bidders)
    for outcome in report.outcomes:
        if change == "no user id":
            outcome.impression.ClearField("user")
        elif change == "impression's minimum":
            outcome.impression.min_floor = 0.7
    if change == "configured minimum":
        exploring.config.write_text(SETTINGS.replace("min_floor = 0.2", "min_floor = 0.9"))
        probe = pb.GetFloorsRequest(auction=1, impressions=[{}])
        eventually(lambda: exploring.stub.GetFloors(probe).floors[0].floor == 0.9)
    exploring.stub.ReportOutcomes(report)

    rows = logged(tmp_path)
    assert len(rows) == 40 and len({row["floor"] for row in rows}) > 5
    for row in rows:
        assert row["format_version"] == 2
        assert row.get("explore_centre") == (None if bidders else CURRENT_FLOOR)
        centres = {bid["bidder"]: bid.get("centre") for bid in row.get("bids", ())}
        assert centres == (CENTRES if bidders else {})
    assert exploring.metric("outcomes_without_centre_total") == 0
    assert not exploring.events("outcomes_without_centre")


def test_the_centre_is_in_the_callers_currency(exploring, tmp_path):
    exploring.stub.ReportOutcomes(outcomes_for(exploring, ["capped"], currency="EUR"))
    assert {row["bids"][0]["centre"] for row in logged(tmp_path)} == {CENTRES["capped"] / 2}
    bids = load_log([tmp_path / "logs"], Settings(rates={"EUR": 2}))["bids"]
    assert {own["centre"] for (own,) in bids} == {CENTRES["capped"]}


def test_in_second_price_every_bidder_has_the_single_floors_centre(exploring):
    outcomes = outcomes_for(exploring, list(CENTRES), auction=2).outcomes
    assert {bid.explore_centre for each in outcomes for bid in each.bids} == {CURRENT_FLOOR}


def test_an_openrtb_answer_has_the_centre(exploring):
    bid_request = json.dumps({"id": "r", "imp": [{"id": "1", "bidfloor": 2}]})
    answer = exploring.stub.GetOpenRtbFloors(pb.GetOpenRtbFloorsRequest(bid_request=bid_request))
    # The bid floor is the lowest allowed, so the draw is around a quarter more.
    assert (answer.floors[0].arm, answer.floors[0].explore_centre) == ("explore", 2.5)


@pytest.mark.parametrize("bidders", [[], list(CENTRES)])
def test_a_caller_that_sends_no_centre_is_heard_counted_and_told_once(exploring, tmp_path, bidders):
    for request_id in "abc":
        report = outcomes_for(exploring, bidders, request_id)
        for outcome in report.outcomes:
            for message in outcome.bids or [outcome]:
                message.ClearField("explore_centre")
        # Neither of these two was drawn, so neither lacks anything.
        report.outcomes[0].arm = "model"
        report.outcomes[1].floor_probability = 1
        assert exploring.stub.ReportOutcomes(report).accepted == 40
    assert exploring.stub.ReportOutcomes(report).duplicates == 40

    rows = logged(tmp_path)
    assert len(rows) == 120 and 'centre"' not in json.dumps(rows)
    assert exploring.metric("outcomes_without_centre_total", auction="first") == 3 * 38
    (event,) = eventually(lambda: exploring.events("outcomes_without_centre"))
    assert "copy explore_centre" in event["advice"]
