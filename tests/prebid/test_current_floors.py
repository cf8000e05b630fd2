"""With no model, an export keeps the publisher's floors, or refuses and says what it lacks."""

import itertools
import json
import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.export.prebid.lookups import Host
from floorcast.export.prebid.run import export_prebid
from floorcast.reports.prebid_report import prebid_report
from floorcast.settings import Settings
from tests.prebid.matching import floor_in, groups_of

VALUES = {
    "placement_id": ["top", "side", "Footer"],
    "domain": ["news.example", "games.example"],
    "media_type": ["banner", "video"],
    "country": ["US", "DE"],
    "browser": ["chrome", "safari"],
}
WITH_COUNTRY = {"fields": ["placement", "domain", "country"]}


def export(folder, floor_of, current=None, host=Host.JS, rows=600, **config):
    rng, log = random.Random(0), []
    for number in range(rows):
        row = {name: rng.choice(values) for name, values in VALUES.items()}
        row |= {"timestamp": datetime(2026, 1, 5, tzinfo=UTC) + timedelta(minutes=number)}
        row |= {"publisher_id": row["domain"][0]}
        floor, bid = float(floor_of(row | {"number": number})), rng.uniform(0.1, 3)
        sold = bid >= floor
        log.append(row | {"floor": floor, "sold": sold, "price": bid if sold else None})
    pl.DataFrame(log).write_parquet(folder / "log.parquet")
    given = None
    if current is not None:
        given = folder / "own.json"
        given.write_text(current if type(current) is str else json.dumps(current))
    arguments = [folder / "log.parquet"], Settings(**config), Auction.FIRST, None, None
    return export_prebid(*arguments, folder / "floors.json", host=host, current_file=given)


def by_country(row):
    return 2 if row["country"] == "US" else 0.3


@pytest.mark.parametrize("seed", range(6))
def test_floors_by_any_fields_are_kept(tmp_path, seed):
    rng, names = random.Random(seed), {"adUnitCode": "placement_id", "domain": "domain"}
    names["mediaType"] = "media_type"
    used = rng.sample(sorted(names.values()), 1 + seed % 3)
    floors = {key: rng.choice([0, 0.5, 1.2]) for key in itertools.product(*map(VALUES.get, used))}
    exported = export(tmp_path, lambda row: floors[tuple(map(row.get, used))])
    assert prebid_report(exported, "USD").verdict == "The rules keep the floors in use."
    for values in itertools.product(*map(VALUES.get, names.values())):
        row = dict(zip(names.values(), values, strict=True))
        for group, www in itertools.product(
            groups_of(exported.file, "model", "control"), ("", "www.")
        ):
            sent = dict(zip(names, values, strict=True)) | {"domain": www + row["domain"]}
            assert floor_in(group, **sent) == floors[tuple(map(row.get, used))]


def test_floors_by_country_are_kept_or_the_field_is_named(tmp_path):
    with pytest.raises(FloorcastError, match=r'differ by country.*Add "country" to prebid\.fields'):
        export(tmp_path, by_country)
    assert not (tmp_path / "floors.json").exists()
    for exported in (
        export(tmp_path, by_country, prebid=WITH_COUNTRY),
        export(tmp_path, by_country, host=Host.SERVER),
    ):
        for group in groups_of(exported.file, "model", "control"):
            assert [floor_in(group, country=each) for each in ("USA", "DEU")] == [2, 0.3]


def test_floors_by_what_prebid_cannot_name_are_refused(tmp_path):
    with pytest.raises(FloorcastError, match="differ by browser"):
        export(tmp_path, lambda row: 1 + (row["browser"] == "safari"))


def test_a_minimum_for_one_country_raises_only_that_country(tmp_path):
    policy = {"rules": [{"country": "de", "min_floor": 2}]}
    with pytest.raises(FloorcastError, match='Add "country"'):
        export(tmp_path, lambda _: 0.5, policy=policy)
    exported = export(tmp_path, lambda _: 0.5, policy=policy, prebid=WITH_COUNTRY)
    model, control = groups_of(exported.file, "model", "control")
    assert [floor_in(model, country=each) for each in ("DE", "DEU", "US", "FR")] == [2, 2, 0.5, 0.5]
    assert control["values"] == {"*": 0.5}
    log = pl.read_parquet(tmp_path / "log.parquet").filter(country="DE")
    changed = exported.changes.segments[0]
    assert (changed.now.lowest_floor, changed.new.lowest_floor) == (0.5, 2)
    assert changed.share == pytest.approx(log.height / 600)
    assert changed.new.fill == pytest.approx((log["price"] >= 2).sum() / log.height)


def test_a_rule_for_a_publisher_holds_on_its_domains(tmp_path):
    policy = {"rules": [{"publisher_id": "g", "min_floor": 2}]}
    exported = export(tmp_path, lambda row: len(row["placement_id"]) / 10, policy=policy)
    (model,) = groups_of(exported.file, "model")
    floors = [floor_in(model, adUnitCode="top", domain=each) for each in VALUES["domain"]]
    assert floors == [0.3, 2]


def test_the_latest_floors_are_current_and_the_difference_is_told(tmp_path):
    exported = export(tmp_path, lambda row: 1 if row["number"] < 450 else 0.4)
    assert groups_of(exported.file, "control")[0]["values"] == {"*": 0.4}
    report = prebid_report(exported, "USD")
    assert "in use" not in report.verdict and "75.0% of the log's" in " ".join(report.findings)


def test_floors_that_need_more_rules_than_allowed_are_refused(tmp_path):
    with pytest.raises(FloorcastError, match=r"more than 2 rules.*prebid\.max_rules"):
        export(tmp_path, lambda row: len(row["placement_id"]) / 10, prebid={"max_rules": 2})


RULES = {"Top|usa": 2, "*|deu": 0.3, "elsewhere|*": 7}
DATA = {"schema": {"fields": ["adUnitCode", "country"]}, "values": RULES, "default": 0.6}


@pytest.mark.parametrize(
    "own",
    [
        DATA,
        {"floors": {"data": DATA | {"default": 0.1}, "floorMin": 0.6}},
        {"floorsschemaversion": 2, "modelgroups": [DATA | {"modelweight": 1}] * 2},
        DATA
        | {
            "schema": DATA["schema"] | {"delimiter": ";"},
            "values": {key.replace("|", ";"): floor for key, floor in RULES.items()},
        },
        "\ufeff" + json.dumps(DATA, indent=2).replace("\n", "\r\n"),
    ],
)
def test_a_floors_file_is_kept_whole_also_for_traffic_that_the_log_lacks(tmp_path, own):
    exported = export(tmp_path, lambda _: 1, own)
    least = 0.6 if "floors" in own else 0
    for again in (exported, export(tmp_path, lambda _: 1, exported.file)):
        for group in groups_of(again.file, "model", "control"):
            asked = [("top", "usa"), ("top", "deu"), ("side", "usa"), ("elsewhere", "deu")]
            floors = [floor_in(group, adUnitCode=code, country=country) for code, country in asked]
            assert floors == [2, max(0.3, least), 0.6, 7]
        assert again.unlike_log == 1


def test_control_keeps_the_files_own_currency(tmp_path):
    file = export(tmp_path, lambda _: 1, {"default": 0.5, "currency": "EUR"}, rates={"EUR": 2}).file
    model, control = groups_of(file, "model", "control")
    assert (model["currency"], model["values"]) == ("USD", {"*": 1})
    assert (control["currency"], control["values"]) == ("EUR", {"*": 0.5})


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        ("{", "not valid JSON"),
        ([], "holds no floors"),
        (DATA | {"values": {"top|usa": -1}}, "top|usa: Input should be greater"),
        (DATA | {"currency": "EUR"}, "'EUR' has no rate"),
        (DATA | {"schema": {"fields": ["adUnitCode", "weather"]}}, "differ by weather"),
        (DATA | {"schema": {"fields": ["gptSlot", "country"]}}, "prebid.placement"),
        ({"modelGroups": [DATA, DATA | {"default": 1}]}, "2 model groups"),
        ({"modelGroups": [DATA | {"modelVersion": "floorcast-model-v1-0f"}]}, "no control group"),
    ],
)
def test_a_floors_file_that_cannot_be_used_is_refused(tmp_path, own, cause):
    with pytest.raises(FloorcastError) as refusal:
        export(tmp_path, lambda _: 1, own, rows=20)
    assert cause in str(refusal.value)


def test_the_publishers_own_file_is_not_replaced(tmp_path):
    export(tmp_path, lambda _: 1, DATA)
    own = tmp_path / "own.json"
    arguments = [tmp_path / "log.parquet"], Settings(), Auction.FIRST, None, None
    with pytest.raises(FloorcastError, match="would replace your own floors"):
        export_prebid(*arguments, own, current_file=own)
    assert json.loads(own.read_text()) == DATA
