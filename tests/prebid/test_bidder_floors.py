"""A floor for each bidder, from stand-in bidders whose auctions can be drawn at random."""

import json

import numpy as np
import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.export.prebid.lookups import Host
from floorcast.export.prebid.run import export_prebid
from floorcast.logs.bids import entries_of
from floorcast.pricing.bidder_table import price_bidders
from floorcast.pricing.table import price_table
from floorcast.reports.prebid_report import prebid_report
from floorcast.settings import Settings
from tests.prebid.matching import floor_in, groups_of
from tests.prebid.pages import ad_unit, imported, visit
from tests.pricing.known_bidders import NAMES, KnownBidders

BIDDERS = KnownBidders()
LOG = pl.DataFrame({"placement_id": ["top", "side"] * 20}).with_columns(
    floor=0.3, sold=True, price=1.0
)


@pytest.fixture
def export(tmp_path, monkeypatch):
    model = BIDDERS.pricer().by_auction[Auction.FIRST].model
    monkeypatch.setattr("floorcast.export.prebid.run.model_of", lambda *_: model)
    LOG.write_parquet(tmp_path / "log.parquet")

    def run(risk=None, config=None, **options):
        settings, out = Settings(**config or {}), tmp_path / "floors.json"
        arguments = [tmp_path / "log.parquet"], settings, Auction.FIRST, tmp_path, risk, out
        return export_prebid(*arguments, **{"by_bidder": True} | options)

    return run


def floors_of(group, code="top"):
    return np.array([floor_in(group, bidder=name, adUnitCode=code) for name in NAMES])


@pytest.mark.parametrize("host", Host)
def test_the_file_earns_what_the_gateways_floors_do_and_what_it_says(export, host):
    exported = export(host=host)
    model, control = groups_of(exported.file, "model", "control")
    meets, shades, ignores, unjudged = floors = floors_of(model)
    assert min(meets, shades) > 0.3 == unjudged and ignores == 0
    assert floor_in(model, bidder="new", adUnitCode="top") == 0.3
    assert (floors_of(control) == 0.3).all()

    best = price_bidders(BIDDERS.pricer(), LOG.with_columns(current_floor=0.3), NAMES).floors[0]
    before, after, ideal = (BIDDERS.figures(each) for each in (floors_of(control), floors, best))
    assert after[1] - before[1] > 0.95 * (ideal[1] - before[1]) > 0
    _, _, now, new = exported.changes.segments[-1]
    assert [now.revenue, new.revenue] == pytest.approx([before[1], after[1]], rel=0.02)
    assert new.fill == pytest.approx(1 - after[0], abs=0.01)
    report = prebid_report(exported, "USD")
    assert ["ignores", "0.30", "0.00"] in report.tables[1].rows
    assert any("Java" in each for each in report.findings) == (host is Host.SERVER)


def test_the_risk_is_that_no_bidder_meets_its_own_floor(export):
    def failures(*arms, **options):
        groups = groups_of(export(**options).file, *arms)
        return max(BIDDERS.figures(floors_of(group))[0] for group in groups)

    assert failures("model") > 0.14 and failures("explore") > 0.2
    assert 0.11 < failures("model", risk=0.13) < 0.133
    assert 0.11 < failures("model", "explore", config={"policy": {"max_risk": 0.13}}) < 0.133


def test_rules_for_a_bidder_and_the_ladder_hold(export):
    ladder = [0, 0.2, 0.3, 0.6, 0.9, 1.2, 2]
    rules = [
        {"bidder": "Meets", "max_floor": 0.6},
        {"bidder": "shades", "off": True},
        {"bidder": "stranger", "placement_id": "top", "min_floor": 2},
    ]
    config = {"policy": {"min_floor": 0.2, "ladder": ladder, "rules": rules}}
    for group in groups_of(export(config=config).file, "model", "explore"):
        for code in ("top", "side", "unseen"):
            meets, shades, *_ = floors = floors_of(group, code)
            assert meets <= 0.6 and shades == 0.3 and set(floors) <= set(ladder[1:])
        assert floor_in(group, bidder="stranger", adUnitCode="top") == 2
        assert floor_in(group, bidder="stranger", adUnitCode="side") < 2
    with pytest.raises(FloorcastError, match="needs --bidders"):
        export(config=config, by_bidder=False)


def test_prebid_js_gives_each_bidder_its_floor_and_the_import_its_centre(export, tmp_path):
    own = {"schema": {"fields": ["bidder"]}, "values": {"shades": 0.5, "*": 0.3}}
    (tmp_path / "own.json").write_text(json.dumps(own))
    config = {"experiment": {"control": 0.2, "explore": 0.6}}
    file = export(config=config, current_file=tmp_path / "own.json").file
    page = {"adUnits": [ad_unit("top", bidders=NAMES)], "floors": file, "auctions": 60}
    (result,) = visit(page | {"bidRate": 0.9})
    log, _ = imported(tmp_path, result["events"])

    groups = {group["modelVersion"]: group for group in file["modelGroups"]}
    rejected = 0
    for row, line in zip(log.iter_rows(named=True), result["events"], strict=True):
        event = json.loads(line)
        floors = dict(
            zip(NAMES, floors_of(groups[event["floorData"]["modelVersion"]]), strict=True)
        )
        assert {each["bidder"]: each["floor"] for each in row["bids"]} == floors
        assert row["floor"] == min(floors.values())
        assert all(bid["cpm"] >= floors[bid["bidderCode"]] for bid in event["bidsReceived"])
        assert all(bid["cpm"] < floors[bid["bidderCode"]] for bid in event["bidsRejected"])
        rejected += len(event["bidsRejected"])
    assert rejected > 10

    control = entries_of(log.filter(arm="control")["bids"])
    assert dict(control.select("bidder", "floor").unique().rows())["shades"] == 0.5
    explored = entries_of(log.filter(arm="explore")["bids"])
    model = dict(zip(NAMES, floors_of(file["modelGroups"][0]), strict=True))
    for name in ("meets", "shades"):
        entries = explored.filter(bidder=name)
        assert entries["floor"].n_unique() == 4
        assert entries["centre"].to_numpy() == pytest.approx(model[name], rel=0.08)
    ups = [
        floors_of(each)[:2] > [model["meets"], model["shades"]]
        for each in groups_of(file, "explore")
    ]
    assert any(first != second for first, second in ups)
    with pytest.raises(FloorcastError, match="differ by bidder; give your floors file"):
        export()


def test_a_bidder_with_no_evidence_keeps_its_own_current_floor(export, tmp_path):
    own = {"schema": {"fields": ["bidder"]}, "values": {"unjudged": 0.7, "new": 0.1, "*": 0.3}}
    (tmp_path / "own.json").write_text(json.dumps(own))
    (model,) = groups_of(export(current_file=tmp_path / "own.json").file, "model")
    names = "unjudged", "new", "other", "ignores"
    assert [floor_in(model, bidder=name, adUnitCode="top") for name in names] == [0.7, 0.1, 0.3, 0]


def test_guardrails_may_name_more_bidders_than_an_impression_can(export):
    rules = [{"bidder": f"b{number}", "min_floor": 0.5} for number in range(210)]
    config = {"policy": {"rules": rules}, "prebid": {"fields": ["mediaType"]}}
    (model,) = groups_of(export(config=config).file, "model")
    assert {floor_in(model, bidder=rule["bidder"]) for rule in rules} == {0.5}
    assert floor_in(model, bidder="meets") > 0.5 and floor_in(model, bidder="ignores") == 0


def test_the_preview_gives_one_floors_gain_by_the_same_estimate(export):
    exported = export()
    single = price_table(BIDDERS.pricer(), LOG.with_columns(current_floor=0.3), Auction.FIRST)
    truth = BIDDERS.figures(np.full(len(NAMES), single["recommended_floor"][0]))[1]
    assert exported.changes.single_floor_revenue == pytest.approx(truth, rel=0.02)
    assert any("one floor for all" in each for each in prebid_report(exported, "USD").findings)


def test_a_single_floor_that_stays_points_to_the_bidders_that_respond(export):
    notes = export(by_bidder=False).notes
    assert any("--bidders" in each for each in notes)
    assert not any("--bidders" in each for each in export().notes)


def test_prebid_js_gets_more_rules_for_bidders_unless_the_settings_say_how_many(export, tmp_path):
    places = pl.DataFrame({"placement_id": [f"p{number}" for number in range(40)] * 5})
    log = places.with_columns(floor=0.3, sold=True, price=1.0)
    log.write_parquet(tmp_path / "log.parquet")

    def rules(**options):
        return len(export(**options).file["modelGroups"][0]["values"])

    assert rules() > 100
    assert max(rules(host=Host.SERVER), rules(config={"prebid": {"max_rules": 100}})) <= 100


def test_a_bidders_floor_follows_the_rivals_that_its_ad_unit_asks(export, tmp_path):
    asked = {"top": NAMES, "side": ["meets"]}
    bids = [
        [{"bidder": name, "floor": 0.3} for name in asked[code]] for code in LOG["placement_id"]
    ]
    LOG.with_columns(bids=pl.Series(bids), sold=False, price=None).write_parquet(
        tmp_path / "log.parquet"
    )
    (model,) = groups_of(export().file, "model")
    floors = [floor_in(model, bidder="meets", adUnitCode=code) for code in asked]
    row = LOG.head(1).with_columns(current_floor=0.3)
    assert floors == [
        price_bidders(BIDDERS.pricer(), row, own).floors[0, 0] for own in asked.values()
    ]
    assert floors[0] > floors[1]
