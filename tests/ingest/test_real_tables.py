"""Tables that are not one clean row for each impression."""

import gzip
import json
from datetime import UTC, datetime

import polars as pl
import pytest

from floorcast.errors import FloorcastError
from floorcast.ingest.formats import json_array
from floorcast.ingest.logs import read_log
from floorcast.ingest.skipped import Skipped
from floorcast.settings import Settings
from floorcast.store import counts
from tests.stores import load_impressions

OUTCOME = "floor,sold,price"


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", columns=None, scoring=False, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        settings, skipped = Settings(logs={"columns": columns or {}}), Skipped()
        if scoring:
            return load_impressions([tmp_path], settings, skipped), "\n".join(skipped.lines())
        chunks = read_log([tmp_path], settings, skipped=skipped, **options)
        return pl.concat(chunks, how="diagonal"), "\n".join(skipped.lines())

    return read


@pytest.mark.parametrize("scoring", [False, True])
@pytest.mark.parametrize("damaged", [b"9.22E+18", b"9.2233720368547e+18", b"#NAME?", b"K\xf6ln"])
def test_a_damaged_feature_is_unknown_and_counted(read, damaged, scoring):
    log, said = read(
        b"placement_id,floor,sold,price\n1e5,1,0,\n%s,1,0,\n" % damaged, scoring=scoring
    )
    assert log["placement_id"].to_list() == ["1e5", None]
    assert said.startswith("Took placement_id as unknown in 1 row: ")
    assert "log.csv, line 3" in said


def test_rounded_ids_do_not_make_rows_repeats(read):
    assert read(f"request_id,impression_id,{OUTCOME}\n" + "1.2E+18,1,1,0,\n" * 3)[0].height == 3


@pytest.mark.parametrize(
    ("time", "rest"),
    [
        ("20130606124417888", (17, 888_000)),
        ("20130606124417888123", (17, 888_123)),
        ("20130606124417.5", (17, 500_000)),
        ("201306061244", (0, 0)),
    ],
)
def test_times_without_punctuation(read, time, rest):
    log, _ = read(f"timestamp,{OUTCOME}\n{time},1,0,\n")
    assert log["timestamp"][0] == datetime(2013, 6, 6, 12, 44, *rest, tzinfo=UTC)


def test_an_unsold_row_may_repeat_its_floor_as_its_price(read):
    assert read(f"{OUTCOME}\n2,1,2\n9.99,0,9.99\n")[0]["price"].to_list() == [2, None]


@pytest.mark.parametrize("last", ["Total,,3,2,5\n", ',"Grand total:",1,1,5\r\n\r\n,,,,\r\n'])
def test_totals_at_the_end_are_left_out(read, last):
    log, said = read(f"note,section,{OUTCOME}\na,b,1,1,2\n{last}")
    assert (log.height, said) == (1, "Left out 1 row: the totals at the end")
    assert read(f"section,{OUTCOME}\ntotal,1,1,2\ntotal,1,1,2\n")[0].height == 2


@pytest.mark.parametrize("size", [1, 7, 10_000])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_read_in_pieces(read, monkeypatch, size, indent):
    monkeypatch.setattr(json_array, "BLOCK_BYTES", size)
    rows = [{"section": f'é"],\n{n}', "floor": n, "sold": False} for n in range(3)]
    text = "\ufeff " + json.dumps(rows, indent=indent, ensure_ascii=False) + "\n"
    log, _ = read(gzip.compress(text.encode()), "log.json.gz")
    assert log.drop("price").to_dicts() == rows
    for bad, cause in [
        (text[:-9], "row 3: the JSON array is damaged"),
        (text + text, "row 4: the JSON array is damaged"),
        (text.replace('"floor": 1', '"floor": -1'), "row 2, column floor"),
    ]:
        with pytest.raises(FloorcastError, match=cause):
            read(bad, "log.json.gz")


AGGREGATED = f"{OUTCOME},Total impressions\n" + "1,1,2,90\n1,0,,10\n5,0,,0\n" * 50


def test_a_column_of_counts_must_be_named_and_is_then_honoured(read):
    with pytest.raises(FloorcastError, match='count = "total_impressions"'):
        read(AGGREGATED)
    assert read(AGGREGATED, columns={"count": ""})[0].height == 150
    log, _ = read(AGGREGATED, columns={"count": "total_impressions"}, singly=True)
    assert (log.height, log["sold"].sum(), "count" in log) == (5000, 4500, False)
    assert 0 < log["sold"][-100:].sum() < 100
    assert read(f"{OUTCOME},impressions\n1,1,2,1\n1,0,,0\n")[0].height == 2


def test_huge_counts_are_sampled_evenly(read, monkeypatch):
    monkeypatch.setattr(counts, "MOST_IMPRESSIONS", 4000)
    text = f"{OUTCOME},count\n" + "1,1,2,900000000\n1,0,,100000000\n" * 1000
    log, said = read(text, singly=True)
    assert log.height == pytest.approx(4000, rel=0.03)
    assert log["sold"].mean() == pytest.approx(0.9, abs=0.015)
    assert "stand for 1,000,000,000,000 impressions" in said
    assert read(f"{OUTCOME}\n1,1,2\n", "a.csv", singly=True)[0].height < 4200


@pytest.mark.parametrize(
    "text",
    [
        "request_id,bidder,floor,bid\n1,a,1,2\n",
        f"bidder,{OUTCOME}\na,1,1,2\nb,1,0,\n",
        f"request_id,bidder,bid,{OUTCOME}\n1,a,2,1,1,2\n1,b,1,1,1,2\n",
        f"auction_id,ssp,{OUTCOME}\n1,a,1,1,2\n1,b,1,0,1.5\n",
        f"request_id,impression_id,bidderCode,{OUTCOME}\n1,1,a,1,1,2\n1,1,b,1,0,\n",
    ],
)
def test_a_row_for_each_bid_is_refused(read, text):
    with pytest.raises(FloorcastError, match="floorcast import bids"):
        read(text)


def test_a_log_may_name_each_winner(read):
    assert read(f"bidder,{OUTCOME}\na,1,1,2\nb,1,1,2\n,1,0,\n")[0].columns == OUTCOME.split(",")
    assert read(f"request_id,bidder,{OUTCOME}\n1,a,1,1,2\n1,b,1,1,2\n")[0].height == 2
    assert read(f"bidder,{OUTCOME}\na,1,1,2\nb,1,0,\n", columns={"bidder": ""})[0].height == 2
