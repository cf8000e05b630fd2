"""What the gateway accepts, every reader reads, with the same hashes."""

import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floorcast.auction import Auction
from floorcast.errors import RequestError
from floorcast.features._hasher import hash_bidder, hash_value
from floorcast.features.fields import TEXT_FIELDS
from floorcast.features.table import impressions_of
from floorcast.ingest.reader import read_rows
from floorcast.ingest.skipped import Skipped
from floorcast.logs.writer import write_table
from floorcast.protos import floors_pb2 as pb
from floorcast.protos._outcomes import OutcomeBatch
from floorcast.server.outcomes.outcome_log import line_opening
from floorcast.settings import Settings
from tests.protos.test_outcomes import outcome_of
from tests.stores import load_impressions, load_log

PIECES = ["1.0", "1.23E+15", "'=", "NULL", "-", " ", "\x1f", "\xa0", '"price":', "\\", "İ", "\n"]
PIECES += ["https://", "/", "u:p@", "@", ";jsessionid=1", ";a", "?", "#", "www."]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=4).map("".join)
prices = st.sampled_from([0, -0.0, 0.1, 1e-7, 2e9, 1e12]) | st.floats(0, 1e12)
rows = st.fixed_dictionaries(
    {"floor": prices, "timestamp": st.tuples(st.integers(0, 4 * 10**9), st.integers(0, 10**9 - 1))},
    optional={
        **dict.fromkeys([field.column for field in TEXT_FIELDS], texts),
        **dict.fromkeys(("arm", "model_version", "impression_id"), texts),
        **dict.fromkeys(("price", "top_bid", "current_floor", "min_floor", "soft_floor"), prices),
        "header_bids": st.lists(prices, min_size=1, max_size=3),
        "floor_probability": st.floats(0, 1),
    },
).map(lambda row: row | {"sold": "price" in row})


def logged(outcomes, currency="USD", config=None):
    message = pb.ReportOutcomesRequest(auction=1, outcomes=outcomes).SerializeToString()
    batch = OutcomeBatch(message, 100, 1000)
    opening = line_opening(Auction.FIRST, currency, config or Settings())
    return batch, batch.lines(np.arange(len(outcomes)), opening, 1e9)


def hashes_of(impressions):
    impressions.hash_numbers(1.0, np.nan)
    return impressions.hashes.tolist()


@settings(max_examples=40)
@given(st.lists(rows, min_size=1, max_size=3))
def test_accepted_outcomes_are_read_back_with_their_prices_and_hashes(sent):
    batch, lines = logged([outcome_of(row) for row in sent])
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "log.jsonl")).write_bytes(lines)
        log = load_log([path], Settings(), skipped=(skipped := Skipped()))
        write_table([log], copy := Path(folder, "log.parquet"))
        others = load_impressions([copy], Settings()), load_log([path], Settings())
    assert not skipped.lines()
    for read in (log, *others, read_rows(log, Settings())):
        assert hashes_of(impressions_of(read)) == hashes_of(batch.impressions)
    for row, read in zip(sent, log.to_dicts(), strict=True):
        numbers = {name for name, value in row.items() if not isinstance(value, str | tuple)}
        assert {name: read[name] for name in numbers} == {name: row[name] for name in numbers}
        seconds, nanos = row["timestamp"]
        assert read["timestamp"] == datetime.fromtimestamp(seconds, UTC).replace(
            microsecond=nanos // 1000
        )


@pytest.mark.parametrize(
    "row",
    [{"floor": 2e12}, {"price": 2}, {"sold": True}, {"floor": None}, {"floor_probability": 1.5}],
)
def test_the_gateway_and_the_reader_refuse_a_row_for_the_same_cause(tmp_path, row):
    row = {"floor": 1, "sold": False} | row
    with pytest.raises(RequestError) as refused:
        logged([pb.Outcome(**row)])
    (tmp_path / "log.jsonl").write_text('{"floor": 1, "sold": false}\n' * 999 + json.dumps(row))
    load_log([tmp_path], Settings(), skipped=(skipped := Skipped()))
    assert skipped.examples[0].endswith(str(refused.value).partition(" is ")[2])


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://ann:secret@news.example/a@b", "https://news.example/a@b"),
        ("https://a@b:secret@news.example", "https://news.example"),
        ("//ann:secret@news.example/", "//news.example/"),
        ("ann:secret@news.example/a", "news.example/a"),
        ("https://news.example/a;jsessionid=secret?b", "https://news.example/a"),
        ("https://news.example/a;v=2;JSESSIONID=secret", "https://news.example/a;v=2"),
        ("https://news.example?mail=secret@b", "https://news.example"),
    ],
)
def test_credentials_and_session_ids_are_neither_logged_nor_hashed(url, public):
    impression = {"page": {"url": url}, "context": {"referrer": url}}
    line = json.loads(logged([{"floor": 0, "impression": impression}])[1])
    assert (line["page_url"], line["referrer"]) == (public, public)
    assert hash_value("page_url", url) == hash_value("page_url", public)


def test_only_a_delimited_file_has_its_text_mended(tmp_path):
    log = pl.DataFrame(
        {"section": ["1.0"], "channel": ["'=a"], "floor": 0, "sold": False, "price": 0}
    )
    log.write_csv(tmp_path / "a.csv")
    log.write_ndjson(tmp_path / "b.jsonl")
    log.write_parquet(tmp_path / "c.parquet")
    read = load_log([tmp_path], Settings())["section", "channel"]
    assert read.rows() == [("1", "=a"), ("1.0", "'=a"), ("1.0", "'=a")]


def test_a_rate_that_has_been_removed_is_taken_from_the_log(tmp_path):
    (tmp_path / "log.jsonl").write_bytes(
        logged([{"floor": 2}], "EUR", Settings(rates={"EUR": 1.25}))[1]
    )
    assert load_log([tmp_path], Settings())["floor"][0] == 2.5
    assert load_log([tmp_path], Settings(rates={"EUR": 1.5}))["floor"][0] == 3
    assert load_log([tmp_path], Settings(currency="GBP", rates={"USD": 0.5}))["floor"][0] == 1.25


bids = st.fixed_dictionaries({"bidder": texts}, optional={"floor": prices, "price": prices})


@settings(max_examples=40)
@given(prices, st.lists(bids, min_size=1, max_size=3))
def test_accepted_bids_are_read_back_and_the_lowest_floor_is_the_rows(floor, sent):
    try:
        _, lines = logged([pb.Outcome(floor=floor, bids=sent)])
    except RequestError:
        names = [hash_bidder(each["bidder"]) for each in sent]
        assert len({*names, hash_bidder("")}) <= len(names)
        return
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "log.jsonl")).write_bytes(lines)
        (row,) = load_log([path], Settings()).to_dicts()
    read, expected = (
        [(hash_bidder(bid["bidder"]), bid.get("floor", floor), bid.get("price")) for bid in each]
        for each in (row["bids"], sent)
    )
    assert read == expected and row["floor"] == min(each[1] for each in expected)
