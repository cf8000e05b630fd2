"""What needs a trained model: the Prebid export, and one floor by either route."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.integrations.gam.data_transfer import import_gam
from floorcast.integrations.openrtb.floors import answer_openrtb
from floorcast.integrations.prebid.export import export_prebid
from floorcast.logs.reader import load_log
from floorcast.model_store.model import load_latest
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import price_table, probe_table
from floorcast.protos.floors_pb2 import GetOpenRtbFloorsRequest
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from floorcast.training.train import train
from tests.integrations.gam.transfer_files import gam_settings, write_transfer
from tests.integrations.prebid.matching import matching_rule

COLUMNS = {"adUnitCode": "placement_id", "domain": "domain", "mediaType": "media_type"}
SAFARI = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.5 Mobile/15E148 Safari/604.1"  # noqa: E501
FIREFOX = "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:127.0) Gecko/20100101 Firefox/127.0"


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    """A folder with a second-price model and a log of the next day."""
    folder = tmp_path_factory.mktemp("market")
    days = [
        simulate(Market(2), Auction.SECOND, rows, day) for day, rows in enumerate([12_000, 2000])
    ]
    train([days[0].drop("header_bids")], Auction.SECOND, folder / "models", Settings())
    days[1].drop("header_bids", "current_floor", "arm").write_parquet(folder / "log.parquet")
    return folder


def export(market, risk=None, models="models", **config):
    """What the export returned, and the log with the floor of each group of the file."""
    out, models = market / "floors.json", models and market / models
    logs = [market / "log.parquet"]
    exported = export_prebid(logs, Settings(**config), Auction.SECOND, models, risk, out)
    log = pl.read_parquet(logs[0])
    for number, group in enumerate(json.loads(out.read_text())["modelGroups"]):
        rows = log.select(COLUMNS[field] for field in group["schema"]["fields"]).rows()
        rules = {tuple(key.split("|")): floor for key, floor in group["values"].items()}
        floors = [rules[matching_rule(rules, row)] for row in rows]
        log = log.with_columns(pl.Series(f"group{number}", floors))
    return exported, log


def pricer_of(folder, auction):
    return Pricer(Settings(), {auction: load_latest(folder / "models", auction, Settings())})


@pytest.mark.parametrize("models", ["models", None])
def test_the_file_is_within_the_portable_limits(market, models):
    file = export(market, models=models)[0].file
    assert (file["floorsSchemaVersion"], file["skipRate"]) == (2, 5)
    assert (market / "floors.json").stat().st_size < 60_000
    assert [group["modelWeight"] for group in file["modelGroups"]] == [95, 2, 1, 1, 1]
    for group in file["modelGroups"]:
        fields = group["schema"]["fields"]
        assert len(fields) <= 3 and 1 < len(group["values"]) <= 100
        assert "|".join("*" * len(fields)) in group["values"]
        assert all(key == key.lower() for key in group["values"])


def test_the_share_of_the_gain_that_is_printed_is_the_files(market):
    exported, log = export(market)
    pricer = pricer_of(market, Auction.SECOND)
    floors = log.select(pl.lit(0.0), "group0").to_numpy()
    none, ruled = probe_table(pricer, log, Auction.SECOND, floors)[1].sum(axis=0)
    own = price_table(pricer, log, Auction.SECOND)["expected_revenue"].sum()
    assert exported.kept[0] == pytest.approx((ruled - none) / (own - none), abs=0.01)
    assert exported.kept[1] < exported.kept[0] < 1
    assert f"keep {exported.kept[0]:.0%} of the per-impression gain" in exported.lines()[2]


def test_each_rule_stays_within_the_risk(market):
    _, log = export(market, risk=0.3)
    floors = log.select("group0").to_numpy()
    failure, _ = probe_table(pricer_of(market, Auction.SECOND), log, Auction.SECOND, floors)
    rates = log.with_columns(rate=failure[:, 0]).group_by("group0").agg(pl.mean("rate"))
    assert rates.filter(pl.col("group0") > log["group0"].min())["rate"].max() <= 0.3
    assert failure.mean() > 0.25


def test_guardrails_hold_in_every_group_and_for_traffic_not_yet_seen(market):
    rules = [
        {"placement_id": "/1234/slot-1", "min_floor": 4, "max_floor": 5},
        {"placement_id": "/1234/slot-2", "off": True, "default_floor": 0.11},
        {"placement_id": "/1234/NEW", "min_floor": 2, "max_floor": 2},
    ]
    exported, log = export(market, policy={"min_floor": 0.8, "max_floor": 1.5, "rules": rules})
    floors = log.unpivot([f"group{n}" for n in range(5)], index="placement_id")
    for placement, floor in floors.select("placement_id", "value").unique().rows():
        low, high = {"1": (4, 5), "2": (0.11, 0.11)}.get(placement[11:], (0.8, 1.5))
        assert low <= floor <= high
    for group in exported.file["modelGroups"]:
        assert [v for key, v in group["values"].items() if key.startswith("/1234/new")] == [2]


def test_the_largest_step_holds(market):
    _, log = export(market, policy={"default_floor": 0.5, "max_step": 0.1})
    floors = log.select("^group.*$").to_numpy()
    assert 0.4 <= floors.min() < 0.5 and floors.max() == 0.6


def test_guardrails_that_no_file_can_hold_are_refused(market):
    rules = [{"country": "us", "min_floor": 2}, {"country": "de", "max_floor": 1}]
    with pytest.raises(FloorcastError, match="the guardrails do not fit"):
        export(market, policy={"rules": rules})
    settings = Settings(policy={"rules": rules}, prebid={"fields": ["country"]})
    logs, out = [market / "log.parquet"], market / "floors.json"
    file = export_prebid(logs, settings, Auction.SECOND, market / "models", None, out).file
    assert all(g["values"]["usa"] >= 2 and g["values"]["deu"] <= 1 for g in file["modelGroups"])


def test_switched_off_the_file_has_only_a_default_rule(market):
    file = export(market, policy={"off": True, "default_floor": 0.2})[0].file
    (group,) = file["modelGroups"]
    assert (group["values"], group["modelWeight"], group["skipRate"]) == ({"*": 0.2}, 100, 0)


@pytest.mark.parametrize(("control", "skip_rate"), [(0, 0), (0.001, 1), (0.3, 30), (1, 100)])
def test_the_holdout_is_the_skip_rate(market, control, skip_rate):
    file = export(market, models=None, experiment={"control": control, "explore": 0})[0].file
    assert [(g["modelWeight"], g["skipRate"]) for g in file["modelGroups"]] == [(100, skip_rate)]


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
        row |= {"Time": f"2026-01-05-{n % 24:02}:30:00", "EstimatedBackfillRevenue": bid * 0.0008}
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


def test_the_exchanges_bids_are_not_exported_as_floors_on_header_bidders(exchange, tmp_path):
    log, out = tmp_path / "log.parquet", tmp_path / "floors.json"
    shutil.copy(exchange / "log.parquet", log)
    with pytest.raises(FloorcastError, match="the log describes the exchange's bids"):
        export_prebid([log], Settings(), Auction.FIRST, None, 0.2, out)
    pl.read_parquet(exchange / "log.parquet").drop("demand").write_parquet(log)
    with pytest.raises(FloorcastError, match="this is a model of the exchange's bids"):
        export_prebid([log], Settings(), Auction.FIRST, exchange / "models", 0.2, out)
    assert not out.exists()
