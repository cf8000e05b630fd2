from datetime import timedelta

import polars as pl
import pytest

from floorcast.ingest.skipped import Skipped
from floorcast.logs.files import outcome_files
from floorcast.settings import Settings
from floorcast.workflows.retrain.pruning import prune_logs
from floorcast.workflows.retrain.recent_rows import CACHE_FOLDER, recent_rows
from tests.commands import floorcast
from tests.gateway_logs import with_ids, write_outcomes, write_priced
from tests.markets.experiments import assign, traffic

HOUR = assign(traffic(0, 6000, days=0.04), 0)


def day(number):
    return with_ids(HOUR.with_columns(pl.col("timestamp") + timedelta(number)), f"{number}-")


def read(logs, **retrain):
    """The rows, how many were read from the log for them, and what is said of those left out."""
    skipped = Skipped()
    with recent_rows(outcome_files([logs]), Settings(retrain=retrain), skipped) as recent:
        return pl.concat(recent, how="diagonal"), skipped.rows_read, "\n".join(recent.lines())


def test_each_run_reads_one_day_and_keeps_an_even_sample_of_bounded_size(tmp_path):
    sizes = []
    for number in range(12):
        write_outcomes(tmp_path, day(number))
        rows, count, _ = read(tmp_path, max_rows=10_000, window_days=3)
        sizes.append(sum(file.stat().st_size for file in (tmp_path / CACHE_FOLDER).iterdir()))
        assert count == 6000
    by_day = rows.group_by(pl.col("timestamp").dt.date()).len().sort("timestamp")["len"]
    assert by_day[-4:].to_list() == pytest.approx([2500] * 4, rel=0.1)
    assert sizes[-1] < 1.2 * sizes[6]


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


def test_old_counts_are_pruned_with_their_outcomes(tmp_path):
    for number in (0, 10):
        write_outcomes(tmp_path, day(number)[:10])
        write_priced(tmp_path, day(number)[:10])
    prune_logs(outcome_files([tmp_path]), Settings(retrain={"keep_log_days": 7}))
    assert [path.name for path in tmp_path.iterdir()] == ["2026-01-15"]
