"""The Prebid export, with a trained model."""

import json

import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.integrations.prebid.export import export_prebid
from floorcast.model_store.model import load_latest
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import price_table, probe_table
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from floorcast.training.train import train
from tests.integrations.prebid.matching import matching_rule

COLUMNS = {"adUnitCode": "placement_id", "domain": "domain", "mediaType": "media_type"}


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
