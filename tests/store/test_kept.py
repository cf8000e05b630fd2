"""A store that is kept beside a log folder that changes."""

import gzip
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floorcast.errors import FloorcastError
from floorcast.ingest.skipped import Skipped
from floorcast.settings import Settings
from floorcast.simulation.market import FIRST_DAY
from tests.gateway_logs import with_ids, write_outcomes
from tests.markets.experiments import assign, traffic
from tests.stores import kept

LOG = assign(traffic(0, 300, days=0.1), 0)


def sync(folder, settings=None):
    """The rows, and how many had to be read for them. Results kept by hour must agree."""
    skipped = Skipped()
    with kept([folder], settings or Settings(), skipped) as store:
        rows = store.database.table(t"FROM {store.rows} ORDER BY _row")
        assert store.count == rows.height
    return rows, skipped.rows_read


def line(request, minutes, sold):
    time = (FIRST_DAY + timedelta(minutes=minutes)).isoformat()
    row = {"timestamp": time, "floor": 1, "sold": sold, "price": 2 if sold else None}
    return json.dumps(row | {"request_id": request, "impression_id": request and "1"}) + "\n"


ROWS = st.lists(
    st.tuples(st.sampled_from([None, *"abc"]), st.integers(0, 179), st.booleans()), max_size=4
)
STEPS = st.lists(
    st.tuples(
        st.sampled_from(["append", "append", "rewrite", "remove"]), st.sampled_from("xy"), ROWS
    ),
    max_size=5,
)


@settings(max_examples=20)
@given(STEPS)
def test_whatever_happens_to_the_files_it_holds_what_they_hold(tmp_path_factory, steps):
    folder, files = tmp_path_factory.mktemp("logs"), {}
    for number, (action, name, rows) in enumerate(steps):
        files[name] = [*(files.get(name, []) if action == "append" else []), *rows]
        path = folder / f"{name}.jsonl"
        path.write_text("".join(line(*row) for row in files[name]))
        os.utime(path, (number, number))
        if action == "remove":
            path.unlink()
            del files[name]
        every = [row for rows in files.values() for row in rows]
        named = {request for request, _, _ in every if request}
        expected = [("", sold) for request, _, sold in every if not request]
        expected += [(each, any(r == each and sold for r, _, sold in every)) for each in named]
        found = sync(folder)[0].select(pl.col("request_id").fill_null(""), "sold").rows()
        assert sorted(found) == sorted(expected)


class Killed(BaseException):
    pass


def test_a_run_that_is_killed_at_any_step_loses_and_doubles_nothing(tmp_path, monkeypatch):
    """The rows have no ids, so nothing would take out one that was stored twice."""
    write_outcomes(tmp_path / "start", LOG[:150])
    sync(tmp_path / "start")
    write_outcomes(tmp_path / "start", LOG[150:])
    for steps in range(1, 100):
        logs, left = shutil.copytree(tmp_path / "start", tmp_path / str(steps)), iter(range(steps))

        def dying(move, left=left):
            def moved(*arguments, **options):
                if next(left, None) is None:
                    raise Killed
                return move(*arguments, **options)

            return moved

        with monkeypatch.context() as patch:
            for name in ("rename", "replace", "rmdir"):
                patch.setattr(Path, name, dying(getattr(Path, name)))
            try:
                sync(logs)
                break
            except Killed:
                pass
        rows, read = sync(logs)
        assert sorted(rows["timestamp"]) == sorted(LOG["timestamp"]) and read <= 150
    assert 8 < steps < 99


def test_a_late_win_and_a_correction_reach_their_hour_and_leave_the_others(tmp_path):
    log = with_ids(LOG).with_columns(sold=False, price=pl.lit(None, pl.Float64))
    log.write_parquet(tmp_path / "monday.parquet")
    sync(tmp_path)
    first, *others = sorted(tmp_path.glob(".store/rows/*"))
    untouched = [folder.stat().st_ino for folder in others]
    log[:1].drop("header_bids").with_columns(sold=True, price=3.0).write_csv(
        tmp_path / "friday.csv"
    )
    assert sync(tmp_path)[1] == 1
    assert [folder.stat().st_ino for folder in others] == untouched
    assert first.name == "hour=2026-01-05T00"
    assert pl.read_parquet(first / "*.parquet")["price"].drop_nulls().to_list() == [3]
    log[:1].drop("header_bids").with_columns(sold=True, price=4.5).write_csv(
        tmp_path / "friday.csv"
    )
    assert sync(tmp_path)[0]["price"].drop_nulls().to_list() == [4.5]


def test_logs_may_move_or_be_compressed(tmp_path):
    write_outcomes(tmp_path / "old", with_ids(LOG))
    sync(tmp_path / "old")
    logs = (tmp_path / "old").rename(tmp_path / "it's [new]=*")
    assert sync(logs)[1] == 0
    path = min(logs.glob("*/*.jsonl"))
    path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert sync(logs)[0].height == LOG.height
    path.unlink()
    assert sync(logs)[0].height == LOG.height


@pytest.mark.parametrize("damaged", ["store.json", "rows/*/*.parquet"])
def test_a_damaged_store_or_other_settings_read_the_logs_again(tmp_path, damaged):
    write_outcomes(tmp_path, LOG)
    assert [sync(tmp_path)[1] for _ in range(2)] == [300, 0]
    next((tmp_path / ".store").glob(damaged)).write_text("{}")
    assert sync(tmp_path)[1] == 300
    rows, read = sync(tmp_path, Settings(currency="EUR"))
    assert (rows.height, read) == (300, 300)


def test_a_newer_store_is_left_alone(tmp_path):
    write_outcomes(tmp_path, LOG)
    sync(tmp_path)
    (tmp_path / ".store/store.json").write_text('{"format_version": 2}')
    with pytest.raises(FloorcastError, match="newer floorcast"):
        sync(tmp_path)
    assert list(tmp_path.glob(".store/rows/*/*.parquet"))


def test_jobs_that_start_together_read_each_row_once(tmp_path):
    write_outcomes(tmp_path, LOG)
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(sync, [tmp_path] * 3))
    assert sorted((rows.height, read) for rows, read in results) == [(300, 0), (300, 0), (300, 300)]
    assert (tmp_path / ".store").stat().st_mode & 0o777 == 0o700
