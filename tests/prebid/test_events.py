import json

import pytest

from floorcast.errors import FloorcastError
from floorcast.ingest.prebid.event import FLOOR_NOT_MET
from floorcast.ingest.prebid.events import import_prebid
from floorcast.settings import Settings
from tests.stores import load_log

FETCHED = {"location": "fetch", "skipped": False, "modelVersion": "floorcast-model-v7-00ff00ff"}


def bid(cpm, floor=None, **more):
    floors = {"floorValue": floor, "floorCurrency": "USD", "cpmAfterAdjustments": cpm}
    return {"adUnitCode": "top", "cpm": cpm, "floorData": floors if floor else None} | more


def event(received=(), rejected=(), floors=FETCHED, request=None, asked=None, **more):
    unit = {
        "bidder": "a",
        "adUnitCode": "top",
        "floorData": floors,
        "mediaTypes": {"video": {"playerSize": [4, 3]}},
    }
    return {
        "bidderRequests": [{"bids": [unit | (asked or {})]} | (request or {})],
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
    assert log.select("floor", "price").rows() == [(0.5, 1), (0.5, None), (0, None)]
    assert lines[1].startswith("Left out 3 rows: their ad unit's floor is unknown")


@pytest.mark.parametrize(
    ("floors", "arm", "version"),
    [
        (FETCHED, "model", "7"),
        (FETCHED | {"modelVersion": "floorcast-explore-v-00ff00ff"}, "explore", None),
        (FETCHED | {"skipped": True, "skippedReason": "random"}, "control", None),
        (FETCHED | {"modelVersion": "floorcast-off-v7-00ff00ff"}, None, None),
        ({"location": "noData", "skipped": True, "skippedReason": "not_found"}, None, None),
        (FETCHED | {"modelVersion": "floorcast-control-v7-00ff00ff"}, "control", None),
        ({"location": "setConfig", "skipped": True, "skippedReason": "random"}, "control", None),
        ({"location": "setConfig", "skipRate": 50, "modelVersion": "own"}, "model", "own"),
        ({"location": "setConfig", "skipRate": 50, "fetchStatus": "timeout"}, None, None),
        ({"location": "setConfig", "skipRate": 0}, None, None),
        ({"location": "fetch", "skipped": True, "skipRate": 50}, "control", None),
        ({"location": "noData", "skipped": True, "skipRate": 50}, None, None),
        (None, None, None),
    ],
)
def test_an_auction_has_an_arm_only_if_chance_chose_its_floors(tmp_path, floors, arm, version):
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


def reported(floor):
    return {"floors": {"top": {"floor": floor, "currency": "USD"}}}


@pytest.mark.parametrize("factor", [1, 0.8])
def test_floors_that_vary_by_the_auction_follow_the_report(tmp_path, factor):
    log, _ = run(
        tmp_path,
        event([bid(3, 1 * factor)]) | reported(1),
        event([bid(3, 2 * factor)]) | reported(2),
        event() | reported(4),
    )
    assert log["floor"].to_list() == pytest.approx([factor, 2 * factor, 4 * factor])


def test_one_bidders_adjustment_is_not_the_floor(tmp_path):
    log, _ = run(
        tmp_path, event([bid(3, 1)]) | reported(2), event() | reported(1), event() | reported(2)
    )
    assert log["floor"].to_list() == [1, 1, 1]


def test_events_of_early_versions(tmp_path):
    page = {"refererInfo": {"referer": "https://www.news.example/a?b=c"}}
    low = bid(0.8, 1) | {"cpm": 0, "status": "bidRejected"}
    log, _ = run(tmp_path, event([low], request=page))
    assert log.select("floor", "sold", "top_bid", "domain", "page_url").rows() == [
        (1, False, 0.8, "news.example", "https://www.news.example/a")
    ]


def test_an_impressions_own_floor_stands_where_no_rule_sets_one(tmp_path):
    own = {"ortb2Imp": {"bidfloor": 1, "bidfloorcur": "EUR"}}
    events = event(floors=None, asked=own), event([bid(9, 3)], asked=own)
    log, _ = run(tmp_path, *events, rates={"EUR": 2})
    assert log["floor"].to_list() == [2, 3]


def test_floors_that_are_not_enforced_are_named_and_logged_as_none(tmp_path):
    own = FETCHED | {"modelVersion": "own"}
    log, lines = run(tmp_path, *[event([bid(0.5, 1)], floors=own)] * 30, event(floors=own))
    assert log.select("floor", "current_floor").unique().rows() == [(0, 1)]
    assert "enforceJS: false" in lines[-1]


def test_refreshes_may_share_an_id_and_a_repeated_event_counts_once(tmp_path):
    again = event([bid(1, 0.5)], auctionId="one", timestamp=1767623400000)
    log, _ = run(tmp_path, again, event(auctionId="one"), event(auctionId="one"), again)
    assert log["sold"].to_list() == [True, False, False]


def test_each_bidder_has_its_floor_and_its_best_bid(tmp_path):
    def asked(name, floor, **more):
        floors = [["banner", "1x1", floor, "USD"]]
        return {"bidder": name, "adUnitCode": "top", "formatFloors": floors} | more

    requests = [
        asked("a", 1, mediaTypes={"banner": {"sizes": [1, 1]}}),
        asked("b", 3),
        asked("c", 1, floorData=FETCHED | {"noFloorSignaled": True}),
    ]
    received = [bid(1.2, 1, bidderCode="a"), bid(1.5, 1, bidderCode="seat", adapterCode="a")]
    auction = event(received, [bid(2, 3, bidderCode="b")], request={"bids": requests})
    log, _ = run(tmp_path, auction | {"floorData": FETCHED})
    assert log.select("floor", "price", "second_bid").row(0) == (1, 1.5, 1.2)
    assert [tuple(each.values())[:3] for each in log["bids"][0]] == [
        ("a", 1, 1.5), ("b", 3, 2), ("c", 0, None),
    ]  # fmt: skip


def test_auctions_that_ran_before_the_floors_came_do_not_show_the_current_ones(tmp_path):
    early = {"location": "setConfig", "skipRate": 50}
    own = FETCHED | {"modelVersion": "own"}
    log, _ = run(tmp_path, event([bid(2, 0.1)], floors=early), event([bid(2, 1)], floors=own))
    assert log.select("floor", "current_floor", "arm").rows() == [
        (0.1, None, None),
        (1, 1, "model"),
    ]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"bidderRequests": [{"bids": 5}]}, "bidderRequests"),
        ({"bidsReceived": [bid(-1)]}, "cpm cannot be -1"),
        ({"bidsReceived": [bid(10**400)]}, "line 1"),
        ({"timestamp": "noon"}, "timestamp cannot be 'noon'"),
        ({"bidderRequests": [{"ortb2": 7, "bids": [{"adUnitCode": "top"}]}]}, "line 1"),
    ],
)
def test_a_broken_event_is_named_and_leaves_no_row(tmp_path, damage, cause):
    log, lines = run(tmp_path, event() | damage, *[event([bid(1)])] * 999)
    assert log.height == 999 and cause in lines[-1]
