"""A file holds the same steps as a gateway, and its log gives them back."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.export.prebid.run import export_prebid
from floorcast.ingest.skipped import Skipped
from floorcast.model_store.pause import Brake, Site, pause_sites
from floorcast.pricing.bidder_table import price_bidders
from floorcast.pricing.pricer import Pricer
from floorcast.pricing.table import price_table
from floorcast.settings import Settings
from tests.climbs import climb_for
from tests.commands import floorcast
from tests.prebid.matching import floor_in, groups_of
from tests.pricing.known_bidders import NAMES, KnownBidders
from tests.stores import load_log

FIRST, PLACES = Auction.FIRST, [f"unit-{each}" for each in range(120)]
CELLS = pl.DataFrame(
    {
        "placement_id": PLACES,
        "domain": ["one.example", "two.example"] * 60,
        "current_floor": np.tile([0.3, 0.5, 0.8], 40),
    }
)


@pytest.fixture
def model(monkeypatch):
    climb, rng = climb_for(PLACES, NAMES), np.random.default_rng(0)
    climb.parts.modelled[[0, 3, 4]], climb.floors.homes[:] = False, 1.5
    climb.floors.steps[:-1] = rng.choice([-0.2, 0.2], (120, 5))
    climb.cells.held_out[:120:7], climb.round.explore_share[...] = True, 0.03
    model = replace(KnownBidders(10).pricer().by_auction[FIRST].model, climb=climb)
    monkeypatch.setattr("floorcast.export.prebid.run.model_of", lambda *_: model)
    return model


def export(folder, cells=CELLS, **options):
    log = pl.concat([cells] * 5).with_columns(floor="current_floor", sold=True, price=1.0)
    log.write_parquet(folder / "log.parquet")
    current = {
        "schema": {"fields": ["adUnitCode"]},
        "values": dict(CELLS["placement_id", "current_floor"].rows()),
    }
    (folder / "own.json").write_text(json.dumps(current | {"currency": "USD"}))
    arguments = [folder / "log.parquet"], Settings(), FIRST, folder, None, None
    return export_prebid(*arguments, current_file=folder / "own.json", **options)


def floors_of(group, bidder="*"):
    return [
        floor_in(group, adUnitCode=code, domain=site, bidder=bidder)
        for code, site, _ in CELLS.rows()
    ]


def test_each_bidder_has_the_gateways_floor_in_each_cell(tmp_path, model):
    exported = export(tmp_path, by_bidder=True)
    (group,) = groups_of(exported.file, "model")
    expected = price_bidders(Pricer(Settings(), {FIRST: model}), CELLS, NAMES).floors
    assert pytest.approx(expected) == np.array([floors_of(group, name) for name in NAMES]).T
    for each in groups_of(exported.file, "model", "explore"):
        assert floors_of(each, "meets")[::7] == CELLS["current_floor"][::7].to_list()
    assert exported.weights == {"model": 92, "control": 5, "explore": 3}


def test_a_paused_site_keeps_its_own_floors(tmp_path, model):
    pause_sites(tmp_path, FIRST, Brake(), {Site(FIRST, "domain", "two.example"): "it lost"})
    (group,) = groups_of(export(tmp_path).file, "model")
    held = price_table(Pricer(Settings(), {FIRST: model}), CELLS, FIRST)["recommended_floor"]
    assert floors_of(group)[1::2] == CELLS["current_floor"][1::2].to_list()
    assert floors_of(group)[::2] == pytest.approx(held[::2].to_list())


def test_cells_that_no_rule_can_name_are_refused_with_the_way_out(tmp_path, model, monkeypatch):
    cells = model.climb.cells._replace(fields=np.array(["placement_id", "country"]))
    other = replace(model, climb=model.climb._replace(cells=cells))
    monkeypatch.setattr("floorcast.export.prebid.run.model_of", lambda *_: other)
    with pytest.raises(FloorcastError, match=r'Add "country" to prebid\.fields'):
        export(tmp_path)


def test_a_bid_table_gives_back_current_floors_that_differ_by_country(tmp_path):
    rows = [
        (f"{country}{arm}", "top", country, "a", floor * times, f"floorcast-{arm}-v1-abc")
        for country, floor in (("us", 1.0), ("de", 0.5))
        for arm, times in (("control", 1), ("model", 1.2))
    ]
    columns = "request_id", "placement_id", "country", "bidder", "floor", "model_version"
    pl.DataFrame(rows, columns, orient="row").with_columns(bid=2.0).write_csv(tmp_path / "bids.csv")
    floorcast("import", "bids", tmp_path / "bids.csv", "--out", tmp_path / "log.parquet")
    log = load_log([tmp_path / "log.parquet"], skipped=Skipped()).filter(arm="model")
    assert dict(log["country", "current_floor"].rows()) == {"us": 1.0, "de": 0.5}
