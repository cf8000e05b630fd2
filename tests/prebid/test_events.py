import json

import polars as pl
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
        {"eventType": "bidWon"},
        ending='{"auctionId',
    )
    assert log.select("floor", "sold", "price", "top_bid", "second_bid").rows() == [
        (0.5, False, None, 0, 0),
        (0.5, True, 2, 2, 1),
        (0.5, False, None, 0.4, 0),
    ]
    assert log.select("placement_id", "ad_size", "demand").row(0) == ("top", "4x3", "header")
    assert lines[0] == "Kept 3 rows: 1 sold, 1 with every bid rejected, 1 with no bid"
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


def test_one_bid_in_a_hundred_does_not_make_a_floor_unknown(tmp_path):
    events = [*[event([bid(2, 0.5)])] * 99, event([bid(2, 0.7)]), event()]
    assert run(tmp_path, *events)[0]["floor"].to_list() == [0.5] * 101
    with pytest.raises(FloorcastError, match="floor is unknown"):
        run(tmp_path, *events, event([bid(2, 0.7)]))


@pytest.mark.parametrize(
    ("floors", "arm", "version"),
    [
        (FETCHED, "model", "7"),
        (FETCHED | {"modelVersion": "floorcast-explore-v-00ff00ff-s2"}, "explore", None),
        (FETCHED | {"skipped": True, "skippedReason": "random"}, None, None),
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


def stated(*names, floor=1, **more):
    """A `request` that asks these bidders, and states their floors."""
    unit = {"adUnitCode": "top", "mediaTypes": {"banner": {"sizes": [1, 1]}}, "floorData": FETCHED}
    unit |= {"formatFloors": [["banner", "1x1", floor, "USD"]]} | more
    return {"bids": [unit | {"bidder": name} for name in names]}


def entries(log):
    return [[tuple(each.values())[:3] for each in bids] for bids in log["bids"]]


def test_a_rows_bids_agree_with_its_outcome(tmp_path):
    untold = stated("a", floorData=FETCHED | {"noFloorSignaled": True})
    log, _ = run(
        tmp_path,
        event([], [bid(0.4, 1, bidderCode="a")], request=untold),
        event([], [bid(0.99999, 1, bidderCode="a")], request=stated("a")),
        event([bid(2, 1, bidderCode="a"), bid(3, 1, bidderCode="x")], request=stated("a", "b")),
        event([bid(2, 1)], request=stated("a", "b")),
    )
    assert log["price", "top_bid"].rows() == [(None, 0.4), (None, 0.99999), (3, 3), (2, 2)]
    assert entries(log) == [
        [("a", 0, None)],
        [("a", 1, None)],
        [("a", 1, 2), ("b", 1, None), ("x", 1, 3)],
        [("a", 1, None), ("b", 1, None), ("unknown", 1, 2)],
    ]


def test_names_that_differ_only_in_case_are_one_bidder(tmp_path):
    log, _ = run(tmp_path, event([bid(2, 1, bidderCode="IX")], request=stated("IX", "ix", "b")))
    assert entries(log) == [[("b", 1, None), ("ix", 1, 2)]]


def test_a_stray_sale_does_not_take_the_floors_from_a_site_that_enforces_them(tmp_path):
    def sale(host, cpm):
        page = {"refererInfo": {"page": f"https://{host}/"}}
        return event([bid(cpm, 1)], request=stated("a") | page)

    events = [*[sale("loose", 0.5)] * 30, *[sale("strict", 2)] * 30, sale("strict", 0.5)]
    log, _ = run(tmp_path, *events)
    assert set(log["domain", "floor"].rows()) == {("loose", 0), ("strict", 1)}


@pytest.mark.parametrize(("by_country", "current"), [(False, [1, 1, 1]), (True, [1, 2, None])])
def test_controls_floor_serves_other_countries_unless_it_differs_by_country(
    tmp_path, by_country, current
):
    def auction(arm, country, floor):
        source = FETCHED | {"modelVersion": f"floorcast-{arm}-v7-00ff00ff"}
        fields = {"top": {"country": country}}
        return event(request=stated("a", floor=floor), floorData=source, pageFields=fields)

    control = auction("control", "USA", 1), auction("control", "DEU", 1 + by_country)
    log, _ = run(tmp_path, *control, *(auction("model", c, 5) for c in ("USA", "DEU", "FRA")))
    assert log.filter(arm="model")["current_floor"].to_list() == current


@pytest.mark.parametrize("site_domain", ["news.example", None, "the URL"])
@pytest.mark.parametrize(
    "path", ["/story;jsessionid=SECRET", "?q=SECRET", "#SECRET", ";sid=SECRET"]
)
def test_no_private_part_of_a_url_reaches_the_columns_made_of_it(tmp_path, site_domain, path):
    url = f"https://SECRET:SECRET@SECRET@www.news.example{path}"
    site = {"page": url, "domain": url if site_domain == "the URL" else site_domain, "cat": [url]}
    page = {"refererInfo": {"page": url, "topmostLocation": url}, "ortb2": {"site": site}}
    request = stated("a", ortb2Imp={"ext": {"gpid": url}}) | page
    auction = event(request=request, pageFields={"top": {"url": url}})
    log, _ = run(tmp_path, auction, openrtb={"fields": {"section": "site.page"}})
    assert "secret" not in log.drop("page_url", "referrer").write_json().lower()
    unit = json.loads(pl.read_csv(tmp_path / "log.csv")["prebid"].item())
    assert "secret" not in str(unit).lower()
    assert unit["js"]["domain"] == "www.news.example"
    assert unit["server"]["domain"].removeprefix("www.") == "news.example"
    assert log["domain"].item() == "news.example" and "news.example" in log["section"].item()
