import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floorcast.errors import RequestError
from floorcast.pricing.pricer import Pricer
from floorcast.protos import floors_pb2 as pb
from floorcast.settings import Settings
from tests.openrtb.calls import answer_openrtb

SETTINGS = Settings(rates={"EUR": 2}, policy={"min_floor": 1})
PRICER = Pricer(SETTINGS, {})
BANNER = {"id": "1", "banner": {"w": 300, "h": 250}}
WINDOWS = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 Safari/537.36"  # noqa: E501
ANDROID = WINDOWS.replace("Windows NT 10.0; Win64; x64", "Linux; Android 14; K")


def ask(config=SETTINGS, call=None, **request):
    """The response, and the native requests that were made for it."""
    sent = []

    def answer(message):
        sent.append(pb.GetFloorsRequest.FromString(message))
        return PRICER.answer(message)

    text = json.dumps({"id": "r", "imp": [BANNER]} | request)
    asked = pb.GetOpenRtbFloorsRequest(bid_request=text, dry_run=True, **call or {})
    return answer_openrtb(answer, config, asked), sent


def seen(**request):
    response, (sent,) = ask(**request)
    assert response.impressions == sent.impressions
    return sent.impressions[0]


def test_each_imp_gets_a_floor_in_its_own_currency():
    deals = {"deals": [{"id": "d", "bidfloor": 9}]}
    response, sent = ask(
        imp=[
            {"id": "a", "bidfloor": 0.2, "pmp": deals},
            {"id": "b", "bidfloor": 30, "bidfloorcur": "JPY"},
            {"id": "c", "bidfloorcur": "eur"},
            {"id": 4, "bidfloor": "2.5"},
        ]
    )
    floors = [(floor.impression_id, floor.floor) for floor in response.floors]
    assert floors == [("a", 1), ("b", 30), ("c", 0.5), ("4", 2.5)]
    assert response.currencies == ["USD", "JPY", "EUR", "USD"]
    assert response.floors[1].reason == pb.REASON_NO_RATE
    assert sent[0].impressions[0].min_floor == sent[0].impressions[0].current_floor == 0.2
    assert not sent[1].impressions[0].HasField("current_floor")


@pytest.mark.parametrize(
    ("imp", "media_type", "size"),
    [
        (
            {"banner": {"format": [{"w": 320, "h": 50}, {"w": "300", "h": 600}]}},
            "banner",
            "300x600",
        ),
        ({"banner": {}, "instl": 1}, "banner", ""),
        ({"video": {"w": 640, "h": 480}}, "video", "640x480"),
        ({"video": {"w": 640, "h": 480}} | BANNER, "banner", "300x250"),
        ({"audio": {"mimes": ["audio/mp4"]}}, "audio", ""),
        ({"native": {"request": "{}"}}, "native", ""),
    ],
)
def test_media_types(imp, media_type, size):
    placement = seen(imp=[imp]).placement
    assert (placement.media_type, placement.size) == (media_type, size)


def test_a_configured_field_is_read_from_a_part_that_is_otherwise_skipped():
    config = Settings(openrtb={"fields": {"channel": "ext.topic", "section": "user.ext.part"}})
    page = seen(config=config, ext={"topic": "tech"}, user={"ext": {"part": "ai"}}).page
    assert (page.channel, page.section) == ("tech", "ai")


@pytest.mark.parametrize(
    ("of_request", "of_imp", "imp", "floor"),
    [
        ({"floorMin": 4}, {}, {"bidfloor": 2}, 4),
        ({"floorMin": 4}, {}, {"bidfloor": 5}, 5),
        ({"floorMin": 4}, {"floorMin": "3"}, {}, 3),
        ({"floorMinCur": "EUR"}, {"floorMin": 4}, {}, 8),
        ({"floorMin": 4, "data": {"currency": "EUR"}}, {}, {}, 8),
        ({"floorMin": 4}, {}, {"bidfloorcur": "EUR"}, 2),
        ({"floorMin": [{}]}, {}, {}, 1),
    ],
)
def test_prebids_minimum_holds_in_any_currency(of_request, of_imp, imp, floor):
    imp = imp | {"ext": {"prebid": {"floors": of_imp}}}
    assert ask(ext={"prebid": {"floors": of_request}}, imp=[imp])[0].floors[0].floor == floor


def test_an_imp_keeps_its_floor_if_the_minimum_has_no_rate():
    floors = {"floorMin": 400, "floorMinCur": "JPY"}
    (floor,) = ask(ext={"prebid": {"floors": floors}}, imp=[{"bidfloor": 0.2}])[0].floors
    assert (floor.floor, floor.reason) == (0.2, pb.REASON_NO_RATE)


def test_a_placement_is_named_as_prebid_server_names_it():
    ext = {"prebid": {"storedrequest": {"id": "stored"}}}
    assert seen(imp=[{"ext": ext}]).placement.id == "stored"
    ext["data"] = {"pbadslot": "slot"}
    assert seen(imp=[{"ext": ext}]).placement.id == "slot"
    assert seen(imp=[{"ext": ext, "tagid": "tag"}]).placement.id == "tag"


def test_sites_apps_and_screens():
    site = {"page": "https://www.news.example/a", "ref": "https://s.example", "cat": ["IAB1"]}
    on_site = seen(site=site, imp=[{"tagid": "t", "ext": {"gpid": "/1/top"}}])
    assert (on_site.page.domain, on_site.page.channel) == ("news.example", "IAB1")
    assert (on_site.placement.id, on_site.context.referrer) == ("/1/top", "https://s.example")
    in_app = seen(app={"bundle": "com.news", "publisher": {"id": 8}}, imp=[{"tagid": "t"}])
    assert (in_app.page.domain, in_app.page.publisher_id) == ("com.news", "8")
    assert in_app.placement.id == "t"
    assert seen(dooh={"id": "1"}).user.device == "dooh"


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        ({"ua": WINDOWS}, ("windows", "chrome", "desktop")),
        ({"ua": WINDOWS + " Edg/126.0.0.0"}, ("windows", "edge", "desktop")),
        ({"ua": ANDROID, "devicetype": 1}, ("android", "chrome", "tablet")),
        ({"ua": ANDROID.replace("Safari", "Mobile Safari")}, ("android", "chrome", "mobile")),
        ({"ua": ANDROID, "devicetype": 3}, ("android", "chrome", "tv")),
        (
            {
                "sua": {
                    "browsers": [{"brand": b} for b in ("Not;A=Brand", "Chromium", "Opera")],
                    "platform": {"brand": "Android"},
                    "mobile": 1,
                }
            },
            ("android", "opera", "mobile"),
        ),
    ],
)
def test_user_agents(device, expected):
    user = seen(device=device).user
    assert (user.os, user.browser, user.device) == expected


@pytest.mark.parametrize("on", [1, "1", True])
@pytest.mark.parametrize(
    "flag", ["regs.coppa", "regs.gdpr", "regs.ext.gdpr", "regs.ext.gpc", "device.lmt", "device.dnt"]
)
def test_a_privacy_flag_counts_whatever_its_type(flag, on):
    def request(value):
        for key in reversed(flag.split(".")):
            value = {key: value}
        return value | {"user": {"id": "u7"}}

    response, sent = ask(**request(on))
    assert b"u7" not in response.SerializeToString() + sent[0].SerializeToString()
    assert response.impressions[0].user.limit_tracking
    assert seen(**request({1: 0, "1": "0"}[on] if on is not True else False)).user.id == "u7"


@pytest.mark.parametrize(
    ("country", "regs", "used"),
    [
        ("DEU", {}, False),
        ("GB", {"gdpr": None}, False),
        ("NOR", {"ext": {}}, False),
        ("DEU", {"gdpr": 0}, True),
        ("CHE", {}, True),
        ("USA", {"us_privacy": "1YYN"}, False),
        ("USA", {"us_privacy": "1YNN"}, True),
        ("USA", {"gpp_sid": [2]}, False),
        ("USA", {"gpp": "DBABTA~1YYN", "gpp_sid": [6]}, False),
        ("USA", {"ext": {"gpp": "DBABTA~1YYN"}}, False),
        ("USA", {"gpp": "DBABTA~1YNN", "gpp_sid": "6"}, True),
        ("USA", {"gpp": "DBABTA~1YNN", "gpp_sid": [6.0]}, True),
        ("USA", {"gpp": "DBABTA~1YNN", "gpp_sid": ["six"]}, False),
        ("USA", {"gpp": {"uspv1": "1YNN"}}, False),
        ("USA", {"gpp": "", "gpp_sid": [-1]}, True),
    ],
)
def test_privacy_by_place(country, regs, used):
    geo = {"geo": {"country": country}}
    assert bool(seen(device=geo, regs=regs, user={"id": "u7"}).user.id) == used
    assert bool(seen(regs=regs, user={"id": "u7"} | geo).user.id) == used


def test_the_auction_comes_from_the_call_then_the_request_then_the_settings():
    first, second = pb.AUCTION_FIRST_PRICE, pb.AUCTION_SECOND_PRICE
    assert ask()[1][0].auction == first
    assert ask(Settings(openrtb={"auction": "second"}), at=501)[1][0].auction == second
    assert {ask(at=at)[1][0].auction for at in (2, 2.0, "2", "2.0")} == {second}
    (sent,) = ask(at=2, call={"auction": first, "risk": 0.2})[1]
    assert (sent.auction, sent.risk) == (first, 0.2)


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("{", "bid_request: not valid JSON"),
        ("[" * 5000, "bid_request: not valid JSON"),
        ("[]", "bid_request: must"),
        ('{"imp": []}', "bid_request.imp: "),
        (json.dumps({"imp": [{}] * 1001}), "bid_request.imp: "),
        ('{"imp": [{"id": "\\ud800"}]}', "bid_request: not valid JSON"),
        ('{"imp": [{"id": "\\udc00"}]}', "bid_request: not valid JSON"),
        ('{"ext": ' + "[" * 5000, "bid_request: not valid JSON"),
        (json.dumps({"imp": [{}], "id": "x" * 16_385}), "bid_request.id: "),
        (json.dumps({"imp": [{"bidfloor": 10**400}]}), "bid_request.imp[0].bidfloor: "),
        ('{"imp": [{}, 1]}', "bid_request.imp[1]: "),
        ('{"imp": [{"bidfloor": -1}]}', "bid_request.imp[0].bidfloor: "),
        ('{"imp": [{"bidfloor": "NaN"}]}', "bid_request.imp[0].bidfloor: "),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_request_names_its_field(text, field):
    with pytest.raises(RequestError) as error:
        answer_openrtb(PRICER.answer, SETTINGS, pb.GetOpenRtbFloorsRequest(bid_request=text))
    assert str(error.value).startswith(field)


KEYS = st.sampled_from((
    "site", "app", "dooh", "device", "user", "regs", "ext", "geo", "sua", "browsers", "brand",
    "platform", "country", "region", "ua", "id", "page", "domain", "banner", "video", "format",
    "w", "h", "pos", "gpid", "gdpr", "gpp_sid", "us_privacy", "cat", "publisher", "at", "gpp",
    "prebid", "storedrequest", "data", "floors", "floorMinCur",
))  # fmt: skip
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 10**30) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=6),
)


@settings(max_examples=40)
@given(st.dictionaries(KEYS, ANYTHING), st.dictionaries(KEYS, ANYTHING))
def test_fields_of_the_wrong_type_never_stop_an_auction(request, imp):
    assert ask(**request, imp=[imp])[0].floors[0].floor == 1


def test_the_gateway_does_not_pay_for_polars():
    check = "import sys, floorcast.openrtb.floors; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
