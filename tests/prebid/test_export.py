"""The Prebid export, with a trained model."""

import json

import numpy as np
import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.export.prebid.run import export_prebid
from floorcast.model_store.model import load_latest
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import price_table, probe_table
from floorcast.reports.changes_table import floors_text
from floorcast.reports.prebid_report import prebid_report
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from floorcast.training.train import train
from tests.commands import floorcast
from tests.prebid.matching import floor_in, groups_of

COLUMNS = {"adUnitCode": "placement_id", "domain": "domain", "mediaType": "media_type"}
# The model's group, and the exploring ones. Group 1 is control.
MOVING = ["group0", "group2", "group3", "group4", "group5"]


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    """A folder with a second-price model and a log of the next day."""
    folder = tmp_path_factory.mktemp("market")
    days = [
        simulate(Market(2), Auction.SECOND, rows, day) for day, rows in enumerate([12_000, 2000])
    ]
    train([days[0].drop("header_bids")], Auction.SECOND, folder / "models", Settings())
    # Some simulated floors are header bids. This publisher has one floor for each placement.
    usual = pl.col("current_floor").mode().min().over("placement_id")
    days[1].drop("header_bids").with_columns(usual).write_parquet(folder / "log.parquet")
    return folder


def export(market, risk=None, models="models", **config):
    """What the export returned, and the log with the floor of each group of the file."""
    out, models = market / "floors.json", models and market / models
    logs = [market / "log.parquet"]
    exported = export_prebid(logs, Settings(**config), Auction.SECOND, models, risk, out)
    log = pl.read_parquet(logs[0])
    rows = log.select(**COLUMNS).rows(named=True)
    for number, group in enumerate(json.loads(out.read_text())["modelGroups"]):
        log = log.with_columns(
            pl.Series(f"group{number}", [floor_in(group, **row) for row in rows])
        )
    return exported, log


def pricer_of(folder):
    model = load_latest(folder / "models", Auction.SECOND, Settings())
    return Pricer(Settings(), {Auction.SECOND: model})


def probe(market, log, *columns):
    return probe_table(pricer_of(market), log, Auction.SECOND, log.select(columns).to_numpy())


@pytest.mark.parametrize("models", ["models", None])
def test_the_file_is_within_the_portable_limits(market, models):
    exported, log = export(market, models=models)
    file = exported.file
    assert (file["floorsSchemaVersion"], file["skipRate"]) == (2, 0)
    assert (market / "floors.json").stat().st_size < 60_000
    assert [group["modelWeight"] for group in file["modelGroups"]] == [90, 5, 2, 1, 1, 1]
    for group in file["modelGroups"]:
        fields = group["schema"]["fields"]
        assert len(fields) <= 3 and 1 < len(group["values"]) <= 100
        assert "|".join("*" * len(fields)) in group["values"]
        assert all(key == key.lower() for key in group["values"])
    assert (log["group1"] == log["current_floor"]).all()
    assert (log["group0"] == log["current_floor"]).all() == (models is None)


def test_the_changes_that_are_printed_are_the_files(market):
    exported, log = export(market)
    failure, revenue = probe(market, log, "current_floor", "group0")
    *segments, (_, _, now, new) = exported.changes.segments
    assert [now.fill, new.fill] == pytest.approx(1 - failure.mean(axis=0))
    assert [now.revenue, new.revenue] == pytest.approx(revenue.mean(axis=0))
    assert sum(each.share * each.new.revenue for each in segments) == pytest.approx(new.revenue)
    assert exported.changes.moved == pytest.approx((log["group0"] != log["current_floor"]).mean())
    own = price_table(pricer_of(market), log, Auction.SECOND)["expected_revenue"].mean()
    assert now.revenue + 0.3 * (own - now.revenue) < new.revenue < own
    report = prebid_report(exported, "USD")
    assert f"revenue by {new.revenue / now.revenue - 1:+.1%}" in report.verdict
    assert report.tables[0].rows[-1][-1] == f"{np.diff(revenue.sum(axis=0))[0] / 1000:+.2f}"


def test_unseen_ad_units_keep_their_floor_while_there_is_room(market):
    def unseen(**config):
        file = export(market, risk=0.5, prebid=config)[0].file
        return [
            floor_in(each, adUnitCode="new", mediaType="banner")
            for each in groups_of(file, "model", "control")
        ]

    model, control = unseen()
    assert model == control
    model, control = unseen(max_rules=33)
    assert model != control


def test_the_brake_leaves_the_current_floors_within_the_limits(market, monkeypatch):
    module = "floorcast.export.prebid.run"
    monkeypatch.setattr(f"{module}.paused_traffic", lambda _: {Auction.SECOND})
    exported, log = export(market, policy={"min_floor": 0.7})
    assert exported.weights == {"off": 100}
    assert (log["group0"] == log["current_floor"].clip(0.7)).all()


def test_each_rule_stays_within_the_risk(market):
    _, log = export(market, risk=0.3)
    failure, _ = probe(market, log, "group0")
    rates = log.with_columns(rate=failure[:, 0]).group_by("group0").agg(pl.mean("rate"))
    assert rates.filter(pl.col("group0") > log["group0"].min())["rate"].max() <= 0.3
    assert failure.mean() > 0.25


def test_no_group_that_moves_a_floor_passes_max_risk(market):
    def worst(**policy):
        _, log = export(market, risk=0.6, policy=policy)
        assert (log["group2"] > log["group3"]).mean() > 0.8
        failure = pl.DataFrame(probe(market, log, *MOVING)[0] * (log[MOVING].to_numpy() > 0))
        return failure.group_by(log["placement_id"]).mean().drop("placement_id").to_numpy().max()

    assert 0.35 < worst(max_risk=0.4) <= 0.4 < 0.7 < worst()


def test_guardrails_hold_in_every_group_and_for_traffic_not_yet_seen(market):
    rules = [
        {"placement_id": "/1234/slot-1", "min_floor": 4, "max_floor": 5},
        {"placement_id": "/1234/slot-2", "off": True},
        {"placement_id": "/1234/NEW", "min_floor": 2, "max_floor": 2},
        {"media_type": "audio", "min_floor": 7, "max_floor": 9},
    ]
    exported, log = export(market, policy={"min_floor": 0.8, "max_floor": 1.5, "rules": rules})
    floors = log.unpivot(MOVING, index=["placement_id", "current_floor"]).drop("variable")
    for placement, current, floor in floors.unique().rows():
        low, high = {"1": (4, 5), "2": (current, current)}.get(placement[11:], (0.8, 1.5))
        assert low <= floor <= high
    for group in groups_of(exported.file, "model", "explore"):
        assert floor_in(group, adUnitCode="/1234/new", mediaType="banner") == 2
        for code in ("/1234/slot-0", "/1234/slot-3", "unheard-of"):
            assert 7 <= floor_in(group, adUnitCode=code, mediaType="audio") <= 9


def test_the_largest_step_is_from_each_placements_own_floor(market):
    _, log = export(market, policy={"max_step": 0.1})
    steps = (log[MOVING].to_numpy() - log["current_floor"].to_numpy()[:, None]).round(4)
    assert -0.1 <= steps.min() < 0 and steps.max() == 0.1


def test_every_floor_that_moves_is_a_step_of_its_ladder(market):
    ladder, own = [0, 0.1, 0.25, 0.5, 1, 2, 4, 8], [0.33, 0.66, 0.99]
    rules = [{"placement_id": "/1234/slot-1", "ladder": own}]
    _, log = export(market, risk=0.4, policy={"ladder": ladder, "rules": rules})
    for (is_own,), rows in log.group_by(pl.col("placement_id") == "/1234/slot-1"):
        floors = set(rows[MOVING].to_numpy().flat)
        assert len(floors) > 1 and floors <= set(own if is_own else ladder)
    assert (log["group1"] == log["current_floor"]).all()
    assert probe(market, log, "group0")[0].mean() <= 0.4


def test_guardrails_that_no_file_can_hold_are_refused(market):
    policy = {"rules": [{"country": "us", "min_floor": 2}, {"country": "de", "max_floor": 0.1}]}
    with pytest.raises(FloorcastError, match=r'do not fit.*Add "country" to prebid\.fields'):
        export(market, policy=policy)
    exported, log = export(market, policy=policy, prebid={"fields": ["placement", "country"]})
    for group in groups_of(exported.file, "model", "explore"):
        for code in log["placement_id"].unique():
            assert all(floor_in(group, adUnitCode=code, country=c) >= 2 for c in ("US", "USA"))
            assert floor_in(group, adUnitCode=code, country="DEU") <= 0.1


def test_switched_off_the_file_has_only_the_current_floors(market):
    exported, log = export(market, policy={"off": True, "min_floor": 9})
    assert [group["modelWeight"] for group in exported.file["modelGroups"]] == [100]
    assert (log["group0"] == log["current_floor"]).all()


@pytest.mark.parametrize(
    ("control", "weights"),
    [(0, {"model": 100}), (0.001, {"model": 99, "control": 1}), (1, {"control": 100})],
)
def test_the_holdout_is_a_group(market, control, weights):
    file = export(market, models=None, experiment={"control": control, "explore": 0})[0].file
    assert {
        g["modelVersion"].split("-")[1]: g["modelWeight"] for g in file["modelGroups"]
    } == weights


def test_a_preview_writes_no_floors_and_an_export_says_what_it_wrote(market, tmp_path):
    command = "export", "prebid", market / "log.parquet", "--auction", "second"
    command += "--models", market / "models"
    preview = floorcast(*command, "--report", tmp_path / "preview.html")
    assert [path.name for path in tmp_path.iterdir()] == ["preview.html"]
    assert "What will change" in (tmp_path / "preview.html").read_text()
    written = floorcast(*command, "--out", tmp_path / "floors.json")
    assert written.stdout == preview.stdout
    assert "Give --out" in preview.stderr and f"Wrote {tmp_path}/floors.json" in written.stderr


def test_an_export_that_only_explores_shows_the_floors_that_it_tries(market):
    exported, log = export(market, models=None)
    report, tried = prebid_report(exported, "USD"), log.select(MOVING[1:]).to_numpy()
    assert not report.tables and "new floors" not in " ".join(report.findings)
    assert f"from {floors_text(tried.min(), tried.max())} USD" in " ".join(report.findings)
