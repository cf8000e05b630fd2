"""What needs a trained model: one floor by either route."""

import json
import random
import shutil
import tomllib
from functools import partial

import numpy as np
import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.export.gam.run import export_gam
from floorcast.export.prebid.run import export_prebid
from floorcast.ingest.gam.data_transfer import import_gam
from floorcast.model_store.model import load_latest
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import price_table
from floorcast.protos.floors_pb2 import (
    GetFloorsRequest,
    GetFloorsResponse,
    GetOpenRtbFloorsRequest,
    Reason,
)
from floorcast.settings import Settings
from floorcast.training.train import train
from floorcast.workflows.score_openrtb import score_openrtb
from tests.gam.transfer_files import gam_settings, write_transfer
from tests.openrtb.calls import answer_openrtb
from tests.stores import load_log

SAFARI = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.5 Mobile/15E148 Safari/604.1"  # noqa: E501
FIREFOX = "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:127.0) Gecko/20100101 Firefox/127.0"


def pricer_of(folder, auction):
    return Pricer(Settings(), {auction: load_latest(folder / "models", auction, Settings())})


@pytest.fixture(scope="module")
def exchange(tmp_path_factory):
    """A model of Ad Manager rows in which each of these values lowers the bid."""
    folder, rng = tmp_path_factory.mktemp("exchange"), np.random.default_rng(0)
    cheaper = {
        "Country": "Germany", "Region": "Bayern", "DeviceCategory": "Desktop", "AdUnitId": "5",
        "OS": "Microsoft Windows 10", "Browser": "Firefox 127.Any",
        "RequestedAdUnitSizes": "728x90",
    }  # fmt: skip
    wins, unfilled = [], []
    for n in range(3000):
        row = {name: value for name, value in cheaper.items() if rng.random() < 0.5}
        bid, floor = 8 * 0.7 ** len(row) * rng.lognormal(0, 0.2), rng.choice([0.1, 1, 3])
        row |= {"CustomTargeting": f"fc_floor={floor};section=ai"}
        row |= {"Time": f"2026-01-05-{n % 24:02}:30:00", "EstimatedBackfillRevenue": bid / 1000}
        (wins if bid >= floor else unfilled).append(row | {"IsFilledRequest": bid >= floor})
    files = [
        write_transfer(folder, "NetworkBackfillImpressions", wins),
        write_transfer(folder, "NetworkRequests", unfilled),
    ]
    import_gam(files, gam_settings(), folder / "log.parquet", lambda *_: None)
    train(
        [load_log([folder / "log.parquet"], Settings())],
        Auction.FIRST,
        folder / "models",
        Settings(),
    )
    return folder


def test_an_impression_gets_one_floor_from_ad_manager_and_from_openrtb(exchange):
    pricer = pricer_of(exchange, Auction.FIRST)
    settings = Settings(openrtb={"fields": {"section": "site.ext.data.section"}})
    # With no timestamp, both routes take the hour from the clock.
    log = pl.read_parquet(exchange / "log.parquet").drop("timestamp")
    floors = []
    for codes, device, imp in [
        (
            ("nj", "ios", "safari", "mobile", "/1234/news/top", "300x600"),
            {"ua": SAFARI, "devicetype": 4, "geo": {"country": "USA", "region": "US-NJ"}},
            {
                "tagid": "/1234/news/top",
                "banner": {"format": [{"w": 300, "h": h} for h in (250, 600)]},
            },
        ),
        (
            ("by", "windows", "firefox", "desktop", "5", "728x90"),
            {"ua": FIREFOX, "geo": {"country": "DEU", "region": "BY"}},
            {"tagid": "5", "banner": {"w": 728, "h": 90}},
        ),
    ]:
        names = ("region", "os", "browser", "device", "placement_id", "ad_size")
        row = log.filter(**dict(zip(names, codes, strict=True))).head(1)
        site = {"page": "https://www.news.example/a/1#top", "ext": {"data": {"section": "AI"}}}
        request = {"imp": [imp], "site": site, "device": device | {"connectiontype": 6}}
        request |= {"user": {"id": "CAESEu7"}, "regs": {"gdpr": 0}}
        call = GetOpenRtbFloorsRequest(bid_request=json.dumps(request), risk=0.3, dry_run=True)
        (floor,) = answer_openrtb(pricer.answer, settings, call).floors
        expected = price_table(pricer, row, Auction.FIRST, 0.3).row(0, named=True)
        assert floor.floor == expected["recommended_floor"]
        assert floor.expected_revenue == pytest.approx(expected["expected_revenue"], rel=1e-6)
        floors.append(floor.floor)
    assert floors[0] > 2 * floors[1]


def test_every_floor_of_every_arm_has_a_pricing_rule(exchange, tmp_path):
    sheet, models = tmp_path / "rules.csv", exchange / "models"
    exported = export_gam([exchange / "log.parquet"], Settings(), models, 0.3, sheet, 60)
    assert 0.7 <= exported.changes.segments[-1].new.fill < 0.85
    settings = tomllib.loads(exported.settings.read_text())
    settings = Settings(**settings, experiment={"control": 0.2, "explore": 0.3})
    pricer = Pricer(settings, {Auction.FIRST: load_latest(models, Auction.FIRST, settings)})
    asked = GetFloorsRequest(auction=1, risk=0.3)
    for n in range(300):
        user = {"id": str(n), "country": ["us", "de"][n % 2], "device": ["mobile", "pc"][n % 3 > 0]}
        asked.impressions.add(id=str(n), user=user, current_floor=0.1)
    floors = GetFloorsResponse.FromString(pricer.answer(asked.SerializeToString())).floors
    assert {floor.arm for floor in floors} == {"model", "control", "explore"}
    assert all(floor.failure_rate <= 0.3 for floor in floors if floor.arm == "model")
    values = set(pl.read_csv(sheet, infer_schema=False)["Targeting value"])
    assert {f"{floor.floor:.2f}" for floor in floors} <= values
    assert len(values) <= 60


def test_the_exchanges_bids_are_not_exported_as_floors_on_header_bidders(exchange, tmp_path):
    log, out = tmp_path / "log.parquet", tmp_path / "floors.json"
    shutil.copy(exchange / "log.parquet", log)
    with pytest.raises(FloorcastError, match="the log describes the exchange's bids"):
        export_prebid([log], Settings(), Auction.FIRST, None, 0.2, out)
    pl.read_parquet(exchange / "log.parquet").drop("demand").write_parquet(log)
    with pytest.raises(FloorcastError, match="this is a model of the exchange's bids"):
        export_prebid([log], Settings(), Auction.FIRST, exchange / "models", 0.2, out)
    assert not out.exists()


def test_a_file_of_bid_requests_gets_the_floors_that_a_gateway_gives(
    exchange, tmp_path, monkeypatch
):
    settings = Settings(rates={"EUR": 2}, openrtb={"fields": {"section": "ext.section"}})
    model = load_latest(exchange / "models", Auction.FIRST, settings)
    pricer, pick = Pricer(settings, {Auction.FIRST: model}), random.Random(0).choice

    def imp(number):
        return {
            "id": str(number),
            "tagid": pick(["5", "/1234/news/top", None]),
            pick(["banner", "banner", "video"]): pick([{"w": 728, "h": 90}, {}]),
            "bidfloor": pick([None, 0.2, 30]),
            "bidfloorcur": pick([None, "eur", "JPY"]),
        }

    def request(number):
        geo = pick([{"country": "DEU", "region": "BY"}, {"country": "USA"}, {}])
        return {
            "id": f"r{number}",
            "imp": [imp(each) for each in range(pick([1, 3]))],
            "device": {"ua": pick([SAFARI, FIREFOX]), "geo": geo},
            "site": {"page": "https://www.news.example/a/1"},
            "ext": {"section": "AI", "prebid": {"floors": {"floorMin": pick([0, 0.5])}}},
        }

    lines = [json.dumps(request(number)) for number in range(200)]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    monkeypatch.setattr("floorcast.workflows.score_openrtb.CHUNK_ROWS", 50)
    price = partial(price_table, pricer, auction=Auction.FIRST, risk=0.3)
    for name, write_back in (("out.parquet", False), ("out.jsonl", True)):
        score_openrtb(tmp_path / "in.jsonl", tmp_path / name, price, settings, write_back)
    calls = (GetOpenRtbFloorsRequest(bid_request=each, risk=0.3, dry_run=True) for each in lines)
    answers = [answer_openrtb(pricer.answer, settings, call) for call in calls]
    expected = [
        (each.id, floor.impression_id, floor.floor, Reason.Name(floor.reason)[7:].lower())
        for each in answers
        for floor in each.floors
    ]
    scored = pl.read_parquet(tmp_path / "out.parquet")
    assert scored["request_id", "impression_id", "recommended_floor", "reason"].rows() == expected
    assert scored["recommended_floor"].n_unique() > 10 and "no_rate" in scored["reason"]
    written = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    floors = [each["bidfloor"] for request in written for each in request["imp"]]
    pairs = zip(floors, expected, strict=True)
    assert all(floor == row[2] for floor, row in pairs if row[3] != "no_rate")
