import gzip
import json
import re
from datetime import UTC, datetime

import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.ingest.formats import tables
from floorcast.ingest.reader import Needs, read_impressions
from floorcast.ingest.skipped import Skipped
from floorcast.logs import files
from floorcast.logs.chunks import share_of
from floorcast.logs.schema import SCHEMA
from floorcast.settings import Settings
from tests.stores import load_impressions, load_log

HEADER = "user_id,floor,sold,price\n"
ROW = "u,0.5,true,1.2\n"
LINE = '{"floor": 0.5, "sold": true, "price": 1.2}\n'


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", config=None, load=load_log, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load([tmp_path / name], Settings(**config or {}), **options)

    return read


def test_a_log_has_its_own_columns_in_its_own_order_and_the_schemas_types(read):
    log = read(
        "price,other,header_bids,sold,timestamp,floor,user_id\n"
        "3.996,x,0.2|1,true,2026-01-05T08:00:00+08:00,4,007\n0,x,,false,,1,\n"
    )
    assert log.rows() == [
        (3.996, [0.2, 1.0], True, datetime(2026, 1, 5, tzinfo=UTC), 4.0, "007"),
        (None, None, False, None, 1.0, None),
    ]
    assert log.schema == {name: SCHEMA[name] for name in log.columns}


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("u,abc,true,1", "line 4, column floor: 'abc' is not a price"),
        ("u,-1,true,1", "line 4, column floor: '-1' is not a price"),
        ("u,0.5,true,inf", "line 4, column price: 'inf' is not a price"),
        ("u,,true,1", "line 4, column floor: an empty cell"),
        ("u,0.5,maybe,1", "line 4, column sold: 'maybe' is not true or false"),
        ("u,0.5,true,", "line 4, column price: an empty cell"),
        ("u,0.5,false,1", "line 4, column price: '1.0' is a price, but the row is unsold"),
        ("u,0.5,true,€1", "line 4, column price: '€1' is not a price in the row's currency"),
        ("u,0.5,true,1,2", "line 4: the row has more cells"),
        ('"u,0.5,true,1', "line 4: the row is not valid CSV"),
        ("u,0.5,true,\udce9", "line 4, column price: '\ufffd' is not a price"),
    ],
)
def test_one_broken_row_in_a_thousand_is_skipped_and_shown(read, row, fault):
    start = f"{HEADER}{ROW}\n{row}\n".encode(errors="surrogateescape")
    skipped = Skipped()
    assert read(start + ROW.encode() * 998, skipped=skipped).height == 999
    assert skipped.count == 1
    assert f"log.csv, {fault}" in skipped.lines()[1]
    with pytest.raises(FloorcastError, match=r"1 of 999 rows are broken(?s:.*)" + re.escape(fault)):
        read(start + ROW.encode() * 997)


@pytest.mark.parametrize("size", [25, 61, 10_000])
def test_rows_and_lines_are_right_across_blocks_and_cells_of_several_lines(read, monkeypatch, size):
    monkeypatch.setattr(files, "BLOCK_BYTES", size)
    text = HEADER + '"a\n""b"",\nc",1,no,\n\nd,2,no,\n' * 4
    assert (
        read(gzip.compress(text.encode()), "log.csv.gz")["user_id"].to_list()
        == ['a\n"b",\nc', "d"] * 4
    )
    with pytest.raises(FloorcastError, match="line 22, column floor"):
        read(text + "e,x,no,\n")


def test_chunks_are_bounded_and_shares_partition_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_ROWS", 7)
    path = tmp_path / "log.parquet"
    pl.DataFrame({"floor": range(20), "sold": False, "price": None}).write_parquet(path)
    chunks = list(read_impressions([path], Settings(), Skipped()))
    assert [chunk.height for chunk in chunks] == [7, 7, 6]
    for worker in range(3):
        mine = pl.concat(share_of(chunks, worker, 3))
        assert mine["floor"].to_list() == list(range(worker, 20, 3))


def test_parquet_types_are_converted(tmp_path):
    table = pl.DataFrame(
        {
            "timestamp": [datetime(2026, 1, 5, 1)],
            "placement_id": [5103.0],
            "country": pl.Series(["us"], dtype=pl.Categorical),
            "header_bids": [[1, 2]],
            "floor": pl.Series([0.1], dtype=pl.Float32),
            "sold": [1],
            "price": pl.Series(["1.25"]).cast(pl.Decimal(6, 2)),
        }
    )
    table.write_parquet(tmp_path / "log[1].parquet")
    log = load_log([tmp_path], Settings(logs={"time_zone": "Europe/Berlin"}))
    assert log.rows() == [(datetime(2026, 1, 5, tzinfo=UTC), "5103", "us", [1, 2], 0.1, True, 1.25)]


def test_folders_and_globs_give_each_visible_file_once(tmp_path):
    for name in ("a/1.jsonl", "a/b/2.jsonl", "a/.3.jsonl", "a/.draft/4.jsonl", "a/_SUCCESS"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(LINE)
    (tmp_path / "a/empty.jsonl").touch()
    (tmp_path / "a/begun.jsonl").write_text(LINE[:9])
    assert load_log([tmp_path / "a", tmp_path / "a/1.jsonl"], Settings()).height == 2
    assert load_log([tmp_path / "*/*.jsonl"], Settings()).height == 1
    with pytest.raises(FloorcastError, match="no such file"):
        load_log([tmp_path / "*.csv"], Settings())


def test_a_gateways_log_has_keys_that_vary_and_may_be_cut_short(read, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 1000)
    unsold = {"format_version": 1, "floor": 1, "sold": False}
    late = [unsold | {"header_bids": [0.5, 2], "arm": "model"}, unsold | {"header_bids": "3|4"}]
    text = "".join(json.dumps(line) + "\n" for line in [unsold] * 30 + late)
    skipped = Skipped()
    log = read(text + LINE[:20], "log.jsonl", skipped=skipped)
    assert log.columns == ["floor", "sold", "header_bids", "arm", "price"]
    assert log["header_bids"].to_list() == [None] * 30 + [[0.5, 2], [3, 4]]
    assert skipped.lines() == ["Left out 1 row: an unfinished last line"]
    assert read(LINE + LINE.strip(), "log.jsonl").height == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.jsonl", LINE + "\n{oops\n" + LINE, "line 3: the line is not one JSON object"),
        ("log.jsonl", '{"format_version": 3, "floor": 1}\n', "line 1, .* upgrade floorcast"),
        ("log.csv", "floor,price\n1,1\n", "no column is named sold"),
        ("log.csv", "floor,Floor,sold,price\n", "more than one column is named floor"),
        ("log.csv", HEADER, "there are no rows"),
        ("log.csv", (HEADER + ROW).encode("utf-16"), "UTF-8"),
        ("log.csv", HEADER + "u,1,true,0.8\n" * 30, "both gross or both net"),
        ("log.csv.gz", gzip.compress(ROW.encode() * 99, mtime=0)[:-9], "gzip file is damaged"),
        ("log.parquet", ROW, "cannot be read as parquet"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_named_with_the_cause(read, name, content, message):
    with pytest.raises(FloorcastError, match=f"{name}.*{message}"):
        read(content, name)


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 100)
    monkeypatch.setattr(files, "LONGEST_LINE", 100)
    with pytest.raises(FloorcastError, match="line 2: the line is over"):
        read(HEADER + "x" * 1000)


def test_prices_are_converted_or_refused(read):
    text = "currency,header_bids,floor,sold,price\neur,1|2,1,true,€3\n,,1,true,3\n"
    config = {"rates": {"EUR": 1.5}}
    assert read(text, config=config).rows() == [
        ("USD", [1.5, 3], 1.5, True, 4.5),
        ("USD", None, 1, True, 3),
    ]
    assert read(text, config=config, load=load_impressions).row(0) == ("EUR", [1, 2], 1, True, 3)
    for needs in Needs:
        with pytest.raises(FloorcastError, match="line 2, column currency: 'EUR' has no rate"):
            read(text, needs=needs)


def test_the_other_auctions_rows_are_counted(read):
    text = "auction,floor,sold,price\nFIRST,1,no,\nAUCTION_SECOND_PRICE,2,no,\n"
    skipped = Skipped()
    log = read(text + ",3,no,\n", auction=Auction.SECOND, skipped=skipped)
    assert log["floor"].to_list() == [2, 3]
    assert skipped.lines() == ["Left out 1 row: not second-price auctions"]
    with pytest.raises(FloorcastError, match="no row is from a first-price auction"):
        read(text.replace("FIRST", "second"), auction=Auction.FIRST)


def test_repeats_are_dropped_across_files(tmp_path):
    header = "request_id,impression_id,floor,sold,price\n"
    (tmp_path / "1.csv").write_text(header + "r,1,1,no,\nr,2,2,no,\nr,,3,no,\nNULL,1,4,no,\n")
    (tmp_path / "2.csv").write_text(header + "r,1,5,no,\nr,,6,no,\nNULL,1,7,no,\n")
    assert load_log([tmp_path], Settings())["floor"].to_list() == [1, 2, 3, 4, 6, 7]
    assert load_impressions([tmp_path], Settings()).height == 7


def test_true_bids_stand_in_for_an_outcome_only_in_evaluation(read):
    text = "user_id,true_top_bid\na,1.5\nb,\n"
    assert read(text, needs=Needs.OUTCOMES_OR_TRUE_BIDS)["true_top_bid"].to_list() == [1.5, 0]
    with pytest.raises(FloorcastError, match="no column is named floor or sold or price"):
        read(text)


def test_scoring_never_drops_a_row(read):
    text = "other,min_floor,sold\nx,,\ny,1,maybe\n"
    assert read(text, load=load_impressions).rows() == [(None, None), (1, None)]
    with pytest.raises(FloorcastError, match="line 2004, column min_floor"):
        read(text + "z,1,\n" * 2000 + "z,-1,\n", load=load_impressions)
    with pytest.raises(FloorcastError, match="line 2: the last line is unfinished"):
        read(LINE + LINE[:9], "log.jsonl", load=load_impressions)


def test_users_can_keep_their_own_column_names(read):
    config = {"logs": {"columns": {"floor": "Reserve price", "price": "floor", "sold": "成交"}}}
    assert read("floor,reserve_price,成交\n2,1,yes\n", config=config).rows(named=True) == [
        {"price": 2, "floor": 1, "sold": True}
    ]
    with pytest.raises(FloorcastError, match=r"logs\.columns\.reserve: not a column"):
        read(HEADER + ROW, config={"logs": {"columns": {"reserve": "floor"}}})
