from datetime import timedelta

import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.ingest.skipped import Skipped
from floorcast.settings import Settings
from floorcast.workflows.retrain.window import Window
from tests.commands import floorcast
from tests.gateway_logs import with_ids, write_outcomes, write_priced
from tests.markets.experiments import assign, traffic
from tests.stores import kept

HOUR = assign(traffic(0, 6000, days=0.04), 0)


def day(number):
    return with_ids(HOUR.with_columns(pl.col("timestamp") + timedelta(number)), f"{number}-")


def read(logs, **retrain):
    """The rows, how many were read from the log for them, and what is said of those left out."""
    skipped, settings = Skipped(), Settings(retrain=retrain)
    with kept([logs], settings, skipped, settings.retrain.window_days) as store:
        rows = list(Window(store, Auction.FIRST, settings.retrain).rows(t"true"))
        said = "\n".join(store.lines("learning"))
    return pl.concat(rows or [pl.DataFrame()]), skipped.rows_read, said


def test_each_run_reads_one_day_and_draws_an_even_sample(tmp_path):
    for number in range(10):
        write_outcomes(tmp_path, day(number))
        rows, count, _ = read(tmp_path, max_rows=10_000, window_days=7.5)
        assert count == 6000
    by_day = rows.group_by(pl.col("timestamp").dt.date()).len().sort("timestamp")["len"]
    assert by_day.to_list() == pytest.approx([1250] * 8, rel=0.1)
    assert len(list(tmp_path.glob(".store/rows/*/.sample*"))) >= 8


def test_a_later_run_takes_in_late_wins_and_retries_once(tmp_path):
    log = day(0)
    write_priced(tmp_path, log)
    first = log.filter(~pl.col("sold") | (pl.row_index() % 10 == 0))
    write_outcomes(tmp_path, first.with_columns(sold=False, price=None))
    rows, _, said = read(tmp_path)
    assert rows.is_empty() and "because wins are missing" in said
    write_outcomes(tmp_path, log, writer="1" * 32)
    rows, _, said = read(tmp_path)
    assert sorted(rows["request_id", "sold"].rows()) == sorted(log["request_id", "sold"].rows())
    assert not said


def test_whatever_a_gateway_accepted_retraining_goes_on_without_the_absurd(tmp_path):
    logs, sales = tmp_path / "logs", HOUR.filter("sold")[:50]
    write_outcomes(logs, day(0))
    write_outcomes(logs, day(1).with_columns(pl.col("price") * 0.5))
    changes = {"price": 2e9}, {"user_id": pl.lit("1.23E+15")}, {"currency": pl.lit("JPY")}
    for number, change in enumerate(changes):
        write_outcomes(logs, with_ids(sales, f"odd{number}-").with_columns(**change))
    done = floorcast("retrain", logs, "--auction", "first", "--models", tmp_path / "models")
    assert "Published" in done.stdout and "6,050 rows" in done.stdout
    assert "Left out 50 rows with a price" in done.stdout and "below their floors" in done.stdout
    assert "'JPY' has no rate" in done.stderr


def test_pruning_takes_the_counts_and_every_copy_of_a_row_too(tmp_path):
    logs, config = tmp_path / "logs", tmp_path / "floorcast.toml"
    for number, user in ((0, "old-user"), (10, "new-user")):
        write_outcomes(logs, day(number)[:10].with_columns(user_id=pl.lit(user)))
        write_priced(logs, day(number)[:10])

    def users():
        files = logs.glob(".store/rows/*/**/*.parquet")
        tables = (pl.read_parquet(path, hive_partitioning=False) for path in files)
        return {user for table in tables if "user_id" in table for user in table["user_id"]}

    floorcast("uplift", logs, "--brake", "--models", tmp_path)
    assert users() == {"old-user", "new-user"}
    config.write_text("retrain.keep_log_days = 7")
    floorcast("retrain", logs, "--auction", "first", "--models", tmp_path, "--config", config)
    assert users() == {"new-user"}
    assert sorted(path.name for path in logs.iterdir()) == [".store", "2026-01-15"]
    assert len(list(logs.glob(".store/rows/*"))) == 1
