import json

import pytest

from floorcast.errors import FloorcastError
from floorcast.integrations.prebid.events import FLOOR_NOT_MET, import_prebid
from floorcast.logs.reader import load_log
from floorcast.settings import Settings

FETCHED = {"location": "fetch", "skipped": False, "modelVersion": "floorcast-model-v7-00ff00ff"}


def bid(cpm, floor=None, **more):
    floors = {"floorValue": floor, "floorCurrency": "USD", "cpmAfterAdjustments": cpm}
    return {"adUnitCode": "top", "cpm": cpm, "floorData": floors if floor else None} | more


def event(received=(), rejected=(), floors=FETCHED, request=None, **more):
    unit = {
        "adUnitCode": "top",
        "floorData": floors,
        "mediaTypes": {"video": {"playerSize": [4, 3]}},
    }
    return {
        "bidderRequests": [{"bids": [unit]} | (request or {})],
        "bidsReceived": received,
        "bidsRejected": [{"rejectionReason": FLOOR_NOT_MET} | each for each in rejected],
    } | more


def run(folder, *events, ending="", **config):
    lines = [json.dumps({"timestamp": 1767623400000 + n} | e) + "\n" for n, e in enumerate(events)]
    (folder / "events.jsonl").write_text("".join(lines) + ending)
    settings, out = Settings(**config), folder / "log.csv"
    imported = import_prebid([folder / "events.jsonl"], settings, out, lambda *_: None)
    return load_log([out], settings), imported.lines()


def test_outcomes(tmp_path):
    log, lines = run(
        tmp_path,
        event(),
        event([bid(1, 0.5), bid(2, 0.5), bid(9, 0.5, dealId="d")]),
        event([], [bid(0.4, 0.5) | {"cpm": 0.6}, bid(7, rejectionReason="Bid has no size")]),
        event(floors=FETCHED | {"modelVersion": "other"}),
        event(floors=FETCHED | {"modelVersion": "other"})
        | {"floors": {"top": {"floor": 3, "currency": "USD"}}},
        {"eventType": "bidWon"},
        ending='{"auctionId',
    )
    assert log.select("floor", "sold", "price", "top_bid", "second_bid").rows() == [
        (0.5, False, None, 0, 0),
        (0.5, True, 2, 2, 1),
        (0.5, False, None, 0.4, 0),
        (3, False, None, 0, 0),
        (3, False, None, 0, 0),
    ]
    assert log.select("placement_id", "ad_size", "demand").row(0) == ("top", "4x3", "header")
    assert lines[0] == "Kept 5 rows: 1 sold, 1 with every bid rejected, 3 with no bid"
    assert len(lines) == 3


def test_sales_are_left_out_with_the_losses_whose_floor_is_unknown(tmp_path):
    varied = FETCHED | {"modelVersion": "varied"}
    log, lines = run(
        tmp_path,
        event([bid(1, 0.5)]),
        event(),
        event([bid(2, 0.6)], floors=varied),
        event([bid(3, 0.7)], floors=varied),
        event(floors=varied),
        event(floors=varied | {"skipped": True, "skippedReason": "random"}),
    )
    assert log.select("floor", "price").rows() == [(0.5, 1), (0.5, None)]
    assert lines[1].startswith("Left out 4 rows: their ad unit's floor is unknown")


@pytest.mark.parametrize(
    ("floors", "arm", "version"),
    [
        (FETCHED, "model", "7"),
        (FETCHED | {"modelVersion": "floorcast-explore-v-00ff00ff"}, "explore", None),
        (FETCHED | {"skipped": True, "skippedReason": "random"}, "control", None),
        (FETCHED | {"modelVersion": "floorcast-off-v7-00ff00ff"}, None, None),
        ({"location": "noData", "skipped": True, "skippedReason": "not_found"}, None, None),
        ({"location": "setConfig", "skipped": True, "skippedReason": "random"}, None, None),
        (None, None, None),
    ],
)
def test_only_a_random_skip_of_loaded_floors_is_control(tmp_path, floors, arm, version):
    log, _ = run(tmp_path, event([bid(1)], floors=floors))
    assert log.select("arm", "model_version").row(0) == (arm, version)


def test_currencies_are_converted_or_refused(tmp_path):
    auction = event([bid(1.5), bid(1, currency="EUR")])
    assert run(tmp_path, auction, rates={"EUR": 2})[0]["price"].item() == 2
    with pytest.raises(FloorcastError, match="line 1: 'EUR' has no rate"):
        run(tmp_path, auction)


def test_the_user_id_is_not_logged_under_gdpr(tmp_path):
    user = {"ortb2": {"user": {"id": "u7"}}}
    requests = (user, user | {"gdprConsent": {"gdprApplies": True}})
    log, _ = run(tmp_path, *(event([bid(1)], request=request) for request in requests))
    assert log["user_id"].to_list() == ["u7", None]


def test_a_few_broken_events_are_skipped_and_more_are_an_error(tmp_path):
    events = [event([bid("much")]), *[event([bid(1)])] * 999]
    assert "line 1: cpm cannot be 'much'" in run(tmp_path, *events)[1][-1]
    with pytest.raises(FloorcastError, match="line 1001: not an auctionEnd event"):
        run(tmp_path, *events, {})
