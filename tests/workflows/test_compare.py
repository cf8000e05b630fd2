import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.logs.writer import write_table
from floorcast.settings import Settings
from floorcast.store.database import opened_database
from floorcast.training.train import train
from floorcast.workflows import compare as comparing
from tests.commands import floorcast
from tests.evaluation.known_market import known_log

START = datetime(2026, 1, 1, tzinfo=UTC)


@settings(max_examples=15)
@given(st.lists(st.integers(0, 5), min_size=20, max_size=20), st.booleans())
def test_the_split_is_by_time_whatever_the_order_of_the_log(days, dated):
    times = [START + timedelta(day) for day in days]
    log = pl.DataFrame({"timestamp": times, "floor": range(20), "sold": True, "price": 30.0})
    chunks = [*(log if dated else log.drop("timestamp")).iter_slices(7)]
    bare = pl.DataFrame({"timestamp": [START], "true_top_bid": [1.0]})
    with opened_database(None) as database:
        split = comparing.TimeSplit([*chunks, bare], 0.25, database)
        earlier, later = (pl.concat(split.rows(side)) for side in (False, True))
    order = sorted(range(20), key=lambda row: days[row] * dated)
    assert set(earlier["floor"]) == set(order[:15])
    assert set(later["floor"]) == {*order[15:], None}


def test_compare_ranks_models_and_settings_and_writes_a_report(tmp_path):
    log, report = tmp_path / "log.parquet", tmp_path / "report.html"
    write_table(
        [known_log().with_columns(top_bid="true_top_bid", second_bid="true_second_bid")], log
    )
    names = ["ps:max_epochs=3", "ps:max_epochs=3,shape=0.2", "ov-linear:max_epochs=3"]
    models = [f"--model={name}" for name in reversed(names)]
    done = floorcast("compare", log, "--auction=second", *models, "--json", "--report", report)
    found = json.loads(done.stdout)
    assert [each["model"] for each in found["models"]] == names
    assert (found["training_rows"], found["models"][0]["counts"]["rows"]) == (3200, 800)
    assert found["behind"][names[1]]["low"] > 0
    assert found["models"][2]["fair_log_loss"] is None and found["models"][2]["revenue"]["model"]
    assert f"{names[0]} forecasts sales best" in report.read_text()


def test_by_default_slow_models_and_those_that_the_log_cannot_train_are_left_out(monkeypatch):
    quick = ("kaplan-meier", "observed-reserve", "ov-net")
    monkeypatch.setattr(comparing, "NETWORKS", {Auction.SECOND: quick})
    monkeypatch.setattr(comparing, "SLOW", ("observed-reserve",))
    found = comparing.compare([known_log()], Auction.SECOND, Settings())
    assert [each.model for each in found.models] == ["kaplan-meier"]
    assert "second_bid" in found.left_out["ov-net"]
    with pytest.raises(FloorcastError, match=r"ov-net: .*second_bid"):
        comparing.compare([known_log()], Auction.SECOND, Settings(), ["ov-net"])
    with pytest.raises(FloorcastError, match="nothing to train on"):
        comparing.compare([known_log().drop("sold")], Auction.SECOND, Settings())


def test_evaluate_scores_a_published_model_from_the_command_line(tmp_path):
    log, models, report = tmp_path / "log.csv", tmp_path / "models", tmp_path / "report.html"
    write_table([known_log(Auction.FIRST, seed=1)], log)
    command = ("evaluate", log, "--auction", "first", "--models", models)
    assert "no such folder" in floorcast(*command, status=1).stderr
    models.mkdir()
    assert "no first-price model" in floorcast(*command, status=1).stderr
    train([known_log(Auction.FIRST)], Auction.FIRST, models, Settings(), "mve:max_epochs=2")
    assert "Pinball loss" in floorcast(*command, "--report", report).stdout
    assert "do not hold" in report.read_text()
    found = json.loads(floorcast(*command, "--json").stdout)
    loss = found["fair_log_loss"]
    assert found["format_version"] == 1 and loss["low"] < loss["value"] < loss["high"]
