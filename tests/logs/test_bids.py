import json

import polars as pl
import pytest

from floorcast.ingest.skipped import Skipped
from floorcast.logs.schema import SCHEMA, counts_in
from floorcast.logs.writer import write_table
from floorcast.settings import Settings
from tests.stores import load_log

UNSOLD = {"floor": 1.0, "sold": False, "price": None}


def entry(bidder, floor=None, price=None, centre=None):
    return {"bidder": bidder, "floor": floor, "price": price, "centre": centre}


def read(tmp_path, *cells, column="bids", suffix="jsonl", **settings):
    path, rows = tmp_path / f"log.{suffix}", [UNSOLD | {column: cell} for cell in cells]
    if suffix == "csv":
        pl.DataFrame(rows).write_csv(path)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    skipped = Skipped(tolerant=True)
    return load_log([path], Settings(**settings), skipped=skipped), skipped


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_bids_and_counts_survive_each_format_and_a_change_of_currency(tmp_path, suffix):
    def bids(rate):
        return [[entry('a"\\,é', rate, 0.3 * rate, 2 * rate), entry("b")], None, [], [entry("c")]]

    rows = [
        UNSOLD | {"bids": each, "count": count, "currency": "EUR"}
        for each, count in zip(bids(1), [3, None, 1, 10**10], strict=True)
    ]
    write_table([pl.DataFrame(rows, {n: SCHEMA[n] for n in rows[0]})], tmp_path / f"a.{suffix}")
    log = load_log([tmp_path], Settings(rates={"EUR": 2}))
    assert log["bids"].to_list() == bids(2)
    assert log["bids"].dtype == SCHEMA["bids"]
    assert counts_in(log).to_list() == [3, 1, 1, 10**10]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize(
    "bad",
    [
        [{"price": 1}],
        [{"bidder": " "}],
        [{"bidder": "a", "price": -1}],
        [{"bidder": "a", "floor": "high"}],
        [{"bidder": "a", "price": {"cpm": 1}}],
        [{"bidder": "a"}, {"bidder": "A"}],
        [{"bidder": str(n)} for n in range(201)],
        [None],
        ["a"],
        {"bidder": "a"},
        "[{",
    ],
)
def test_a_bad_list_breaks_only_its_own_row(tmp_path, bad, suffix):
    cells = [[{"bidder": " Ix\\ ", "price": 2, "other": 1}], bad]
    log, skipped = read(
        tmp_path, *(map(json.dumps, cells) if suffix == "csv" else cells), suffix=suffix
    )
    assert log["bids"].to_list() == [[entry("ix\\", price=2)]]
    assert "column bids" in skipped.examples[0]


@pytest.mark.parametrize("cell", [3, [1.5, 2], "1.5|2", "NULL"])
def test_another_systems_column_of_numbers_is_ignored(tmp_path, cell):
    log, skipped = read(tmp_path, cell)
    assert (log["bids"].to_list(), skipped.lines()) == ([None], [])


def test_counts_are_whole_numbers_with_any_mark_for_thousands(tmp_path):
    cells = "7", "1,250", "2 000", "3.0", "1e3", "1.5", "-1", "many"
    log, skipped = read(tmp_path, *cells, column="count", suffix="csv")
    assert (log["count"].to_list(), skipped.count) == ([7, 1250, 2000, 3, 1000], 3)
    (tmp_path / "log.csv").write_text("count;floor;sold;price\n1.250;0,5;no;\n2,0;0,5;no;\n")
    assert load_log([tmp_path], Settings())["count"].to_list() == [1250, 2]
