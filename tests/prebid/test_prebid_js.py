"""The whole Prebid loop, with the real prebid.js running the page's script."""

import json

import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.export.prebid.lookups import Host
from floorcast.export.prebid.run import export_prebid
from floorcast.measurement.explored import explore_centres
from floorcast.settings import Settings
from tests.commands import floorcast
from tests.prebid.matching import as_the_server_sees, floor_in, groups_of
from tests.prebid.pages import BANNER, SCRIPT, VIDEO, ad_unit, imported, set_up, visit
from tests.prebid.test_real_events import SERVER

SETTINGS = "[experiment]\ncontrol = 0.25\nexplore = 0.2\n"
PAGE = {
    "adUnits": [ad_unit("top", BANNER | VIDEO), ad_unit("side"), ad_unit("footer")],
    "worth": {"top": 3, "footer": 0.3},
    "countries": ["USA", "DEU"],
    "bidRate": 0.8,
}
OWN_FLOORS = {
    "schema": {"fields": ["mediaType", "country"]},
    "values": {"video|*": 9, "banner|usa": 0.4, "*|*": 0.2},
}


def test_the_loop_from_a_publishers_floors_to_uplift(tmp_path):
    (tmp_path / "floorcast.toml").write_text(SETTINGS)
    config = ["--config", tmp_path / "floorcast.toml"]
    log_file, models, out = tmp_path / "log.parquet", tmp_path / "models", tmp_path / "floors.json"
    export = ["export", "prebid", log_file, "--auction", "first", "--out", out, *config]

    def run(floors, auctions):
        (result,) = visit(PAGE | {"floors": floors, "auctions": auctions})
        log, _ = imported(tmp_path, result["events"])
        assert log.height == 3 * auctions
        assert (log["current_floor"] == log["country"].replace_strict({"us": 0.4, "de": 0.2})).all()
        return log, [json.loads(event) for event in result["events"]]

    log, _ = run(OWN_FLOORS, 4)
    assert log.select("domain", "media_type", "ad_size", "demand").unique().rows() == [
        ("news.example", "banner", "300x250", "header")
    ]
    assert "The rules keep the floors in use" in floorcast(*export).stdout

    log, events = run(json.loads(out.read_text()), 190)
    asked = [bid for event in events for bid in event["bidRequests"]]
    assert {each[2] for bid in asked for each in bid["formatFloors"] if each[0] == "video"} == {9}
    same = log.filter(pl.col("arm") != "explore")
    assert (
        set(same["arm"]) == {"model", "control"} and (same["floor"] == same["current_floor"]).all()
    )
    assert (log["arm"] == "control").mean() == pytest.approx(0.25, abs=0.08)
    explored = log.with_columns(centre=explore_centres(log)).filter(arm="explore")
    assert set(explored.filter(country="us")["floor"]) == {0.2, 0.28, 0.57, 0.8}
    assert (explored["centre"] / explored["current_floor"]).is_between(1, 1.07).all()
    assert log["explore_centre"].count() == explored.height

    floorcast("train", log_file, "--auction", "first", "--out", models, *config)
    assert "What will change" in floorcast(*export, "--models", models, "--risk", 0.3).stdout
    file = json.loads(out.read_text())
    log, _ = run(file, 60)
    steered = log.filter(arm="model")
    for code, country, floor in steered.select("placement_id", "country", "floor").unique().rows():
        sent = {"adUnitCode": code, "country": {"us": "usa", "de": "deu"}[country]}
        assert floor == floor_in(file["modelGroups"][0], mediaType="banner", **sent)
    means = dict(steered.group_by("placement_id").agg(pl.mean("floor")).rows())
    assert means["top"] > means["side"] > means["footer"]
    assert set(steered["model_version"]) == {"1"}
    assert 0.1 < 1 - steered["sold"].mean() < 0.3 + 0.1

    uplift = json.loads(floorcast("uplift", log_file, "--json", *config).stdout)
    assert {"model", "explore"} <= set(uplift["arms"])


def test_rules_for_the_server_match_what_the_page_sends_it(tmp_path):
    def unit(code, media):
        return ad_unit(code, media, "c", ortb2Imp={"ext": {"gpid": f"/1/{code.upper()}#1"}})

    outstream = {"video": VIDEO["video"] | {"placement": 3}}
    units = [unit("top", BANNER), unit("film", VIDEO), unit("clip", outstream)]
    own = {"top|usa": 2, "top|deu": 1, "film|*": 5, "clip|*": 4}
    page = {
        "scripts": [
            f"pbjs.setConfig({json.dumps({'s2sConfig': SERVER | {'bidders': ['c']}})})",
            *set_up(),
        ],
        "floors": {"schema": {"fields": ["adUnitCode", "country"]}, "values": own},
        "countries": ["USA", "DEU"],
        "auctions": 6,
    }
    plain = [ad_unit("top", bidders="c"), ad_unit("film", bidders="c")]
    named, unnamed = visit(page | {"adUnits": units}, page | {"adUnits": plain})

    def export(result, **policy):
        imported(tmp_path, result["events"])
        arguments = [tmp_path / "log.parquet"], Settings(policy=policy), Auction.FIRST, None, None
        return export_prebid(*arguments, tmp_path / "floors.json", host=Host.SERVER).file

    def floors(file, arm):
        (group,) = groups_of(file, arm)
        found = [
            [floor_in(group, **as_the_server_sees(request, imp, java)) for imp in request["imp"]]
            for java in (False, True)
            for request in named["toServer"][:2]
        ]
        assert found[:2] == found[2:]
        return found[:2]

    assert floors(export(named), "control") == [[2, 5, 4], [1, 5, 4]]
    for rule, expected in [
        ({"media_type": "video"}, [2, 6, 6]),
        ({"domain": "www.news.example"}, [6, 6, 6]),
        ({"placement_id": "top"}, [6, 5, 4]),
    ]:
        assert floors(export(named, rules=[rule | {"min_floor": 6}]), "model")[0] == expected
    with pytest.raises(FloorcastError, match=r"ortb2Imp\.ext\.gpid"):
        export(unnamed)


def test_the_command_writes_the_script(tmp_path):
    floorcast("export", "prebid-script", "--out", tmp_path / "floorcast.js")
    assert (tmp_path / "floorcast.js").read_text() == SCRIPT
