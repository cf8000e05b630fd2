import os
import signal
import sys
import threading

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floorcast.errors import FloorcastError
from floorcast.store import parts
from floorcast.store.database import Database, opened_database


@pytest.fixture(scope="module")
def database():
    with opened_database(None) as database:
        yield database


@settings(max_examples=50)
@given(st.text(st.sampled_from("a'\"\\;-) \0é"), min_size=1), st.floats(allow_nan=False))
def test_text_stays_text_and_numbers_stay_exact(database, text, number):
    name = "x" + text.replace("\0", "")
    found = database.table(t"SELECT {text} AS {name:name}, {[text]}[1] AS listed, {number} AS n")
    assert found.row(0, named=True) == {name: text, "listed": text, "n": number}


def test_it_fetches_no_extension(database):
    names = ["autoinstall_known_extensions", "autoload_known_extensions"]
    found = database.table(t"SELECT value FROM duckdb_settings() WHERE name IN {names}")
    assert found["value"].to_list() == ["false", "false"]


def test_a_file_that_cannot_be_written_is_a_plain_error(database, tmp_path):
    with pytest.raises(FloorcastError, match="absent"):
        database.run(t"COPY (SELECT 1) TO {tmp_path / 'absent/x.parquet'}")


@pytest.mark.parametrize("ask", [Database.table, lambda *asked: list(Database.chunks(*asked))])
def test_a_fault_late_in_a_result_does_not_pass_for_its_end(database, ask):
    with pytest.raises(FloorcastError, match="too late"):
        ask(database, t"SELECT if(range > 2_000_000, error('too late'), 1) FROM range(3_000_000)")


@pytest.mark.parametrize("ask", [Database.run, Database.table])
def test_a_signal_ends_a_long_query_as_it_would_other_work(ask):
    before = signal.signal(signal.SIGUSR1, lambda *_: sys.exit(7))
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGUSR1)).start()
    with pytest.raises(SystemExit), opened_database(None) as database:
        ask(database, t"SELECT count(DISTINCT range % 9) FROM range(1_000_000_000_000)")
    signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("rows", [10, 300_000])
def test_groups_stay_whole_in_memory_and_on_disk(rows):
    table = pl.select(key=pl.int_range(rows).hash() % 1000, value=pl.int_range(rows))
    chunks = list(parts.in_whole_groups(table.iter_slices(70_000), "key", None))
    assert sum(chunk["key"].n_unique() for chunk in chunks) == table["key"].n_unique()
    assert pl.concat(chunks).sort("value").equals(table)
    assert (len(chunks) > 1) == (rows > 10)
