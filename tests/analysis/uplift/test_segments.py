import json

import polars as pl
import pytest

from floorcast.analysis.segment_values import SegmentColumns, spelled
from floorcast.analysis.uplift import segments
from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.features._hasher import hash_value
from floorcast.ingest.scrubbing import scrubbed
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from tests.commands import floorcast
from tests.markets.experiments import DEFAULTS, assign, lose, uplift_of

LOG = assign(simulate(Market(2), Auction.FIRST, 20_000), 0, 0.4).drop("header_bids")
LOSING = lose(LOG.with_columns(header_bids=pl.lit([0.0])), 0.5, pl.col("country") == "gb")


def segments_of(log, *by):
    return uplift_of(log, by=by).segments


def test_the_segment_that_loses_is_found_and_no_other():
    found = segments_of(LOSING, "country")
    assert {each.value for each in found if each.arms["model"].verdict != "undecided"} == {"gb"}
    assert sum(each.requests for each in found) == LOG.height


def test_looking_at_more_segments_widens_each_and_small_ones_go_together(monkeypatch):
    monkeypatch.setattr(segments, "MOST_VALUES", 8)
    few, many = segments_of(LOG, "device"), segments_of(LOG, "device", "placement_id")
    alone, among_many = (each[0].arms["model"].revenue for each in (few, many))
    assert among_many.low < alone.low < alone.high < among_many.high
    assert len(many) == 3 + 9 and many[-1].value is None
    assert sum(each.requests for each in many[3:]) == LOG.height


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("country", ["United States", " USA", "us", "Germany", None]),
        ("domain", ["WWW.News.example", "news.example", "daily.example"]),
        ("page_url", ["https://me:pw@A.example/x?id=1", "https://a.example/x;sid=2#3", "a/y;z"]),
        ("placement_id", ["Top", "top", " top "]),
    ],
)
def test_values_are_one_segment_just_when_the_hasher_takes_them_for_one(column, values):
    names = spelled(scrubbed(pl.DataFrame({column: values}))[column])
    hashes = [hash_value(column, value or "") for value in values]
    assert [hash_value(column, name) for name in names] == hashes
    assert names.n_unique() == len(set(hashes))


@pytest.mark.parametrize(
    ("column", "cause"),
    [("sold", "floor can change it"), ("User ID", "too many values"), ("section", "no row")],
)
def test_columns_that_cannot_split_it_are_refused(column, cause):
    with pytest.raises(FloorcastError, match=cause):
        segments_of(LOG[:500], column)


def test_the_command_splits_by_a_column_of_the_users_own(tmp_path):
    desk = pl.when(pl.col("country") == "gb").then(pl.lit("<London>")).otherwise(pl.lit("Other"))
    log = LOSING.drop("header_bids").with_columns(desk.alias("Sales desk"), model_version=7)
    log.write_csv(path := tmp_path / "log.csv")
    by = "--by", "Sales desk", "--by", "day"
    done = floorcast("uplift", path, *by, "--json", "--report", tmp_path / "r.html")
    found = {
        (each["column"], each["value"]): each["arms"]["model"]
        for each in json.loads(done.stdout)["segments"]
    }
    assert list(found) == [
        ("Sales desk", "Other"),
        ("Sales desk", "<London>"),
        ("day", "2026-01-05"),
    ]
    london = found["Sales desk", "<London>"]
    assert london["low"] < -0.5 < london["high"] and london["money"]["high"] < 0
    assert "&lt;London&gt;" in (tmp_path / "r.html").read_text()
    with pytest.raises(FloorcastError, match="has no such column"):
        SegmentColumns(["team"], [path], DEFAULTS)


def test_any_number_of_the_users_own_columns_can_be_split_by(tmp_path):
    names = ["revenue", "buyer", *(f"team {number}" for number in range(6))]
    log = LOSING[:2000].drop("header_bids").with_columns(**dict.fromkeys(names, 7))
    log[:1000].write_csv(tmp_path / "1.csv")
    log[1000:].with_columns(listed=[1]).write_parquet(tmp_path / "2.parquet")
    done = floorcast("uplift", tmp_path, *(f"--by={name}" for name in names), "--json")
    found = [(each["column"], each["value"]) for each in json.loads(done.stdout)["segments"]]
    assert found == [(name, "7") for name in names]
    refused = floorcast("uplift", tmp_path / "2.parquet", "--by", "listed", status=1)
    assert "not single values" in refused.stderr
