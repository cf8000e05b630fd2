"""The in-place reader of outcomes, against protobuf's own."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest
from google.protobuf.json_format import ParseDict
from hypothesis import given
from hypothesis import strategies as st

from floorcast.errors import RequestError
from floorcast.features.fields import TEXT_FIELDS
from floorcast.protos import floors_pb2 as pb
from floorcast.protos._outcomes import OutcomeBatch
from floorcast.protos._request import read_request

# What would be left out of the log has tests of its own.
texts = st.text(
    st.characters(codec="utf-8", exclude_characters="?#@"), min_size=1, max_size=8
).filter(str.strip)
prices = st.floats(0, 100) | st.integers(0, 10**9).map(lambda cents: cents / 100)
OWN = {
    **dict.fromkeys(("request_id", "arm", "model_version"), texts),
    **dict.fromkeys(("soft_floor", "top_bid", "second_bid", "price", "explore_centre"), prices),
    "floor_probability": st.floats(0, 1),
}
OF_IMPRESSION = {
    **{field.column: texts for field in TEXT_FIELDS},
    **dict.fromkeys(("current_floor", "min_floor"), prices),
    "impression_id": texts,
    "header_bids": st.lists(prices, min_size=1, max_size=3),
    "timestamp": st.tuples(st.integers(0, 4 * 10**9), st.integers(0, 10**9 - 1)),
}
rows = st.fixed_dictionaries({"floor": prices}, optional=OWN | OF_IMPRESSION).map(
    lambda row: row | {"sold": "price" in row}
)


def outcome_of(row):
    outcome = pb.Outcome(**{name: row[name] for name in row.keys() - OF_IMPRESSION.keys()})
    own = {name: row.get(name) for name in ("current_floor", "min_floor")}
    bids = [{"bidder": "a", "price": price} for price in row.get("header_bids", [])]
    impression = pb.Impression(id=row.get("impression_id"), header_bids=bids, **own)
    for field in TEXT_FIELDS:
        if field.column in row:
            part, name = field.proto_path.split(".")
            ParseDict({part: {name: row[field.column]}}, impression)
    if "timestamp" in row:
        moment = impression.context.timestamp
        moment.seconds, moment.nanos = row["timestamp"]
    outcome.impression.CopyFrom(impression)
    return outcome


def serialised(outcomes):
    return pb.ReportOutcomesRequest(
        auction=2, currency="eur", outcomes=outcomes
    ).SerializeToString()


def lines_of(batch):
    lines = batch.lines(np.arange(len(batch.impressions)), b'{"a":0', 0.5).split(b"\n")[:-1]
    rows = [json.loads(line) for line in lines]
    for row in (row for row in rows if "header_bids" in row):
        row["header_bids"] = [float(bid) for bid in row["header_bids"].split("|")]
    return rows


def as_logged(row):
    seconds, nanos = row.get("timestamp", (0, 5 * 10**8))
    time = datetime.fromtimestamp(seconds, UTC).replace(microsecond=nanos // 1000)
    return row | {"a": 0, "timestamp": time.isoformat(timespec="microseconds")}


@given(st.lists(rows, max_size=3))
def test_each_outcome_comes_back_as_its_row_and_is_hashed_as_it_was_priced(rows):
    outcomes = [outcome_of(row) for row in rows]
    batch = OutcomeBatch(serialised(outcomes), 3, 100)
    assert (batch.auction, batch.currency) == (2, "eur")
    assert lines_of(batch) == [as_logged(row) for row in rows]

    request = pb.GetFloorsRequest(auction=2, impressions=[each.impression for each in outcomes])
    priced = read_request(request.SerializeToString(), 3, 100).impressions
    backwards = list(range(len(rows)))[::-1]
    np.testing.assert_array_equal(batch.impressions[backwards].hashes, priced.hashes[::-1])
    np.testing.assert_array_equal(batch.impressions[backwards].numbers, priced.numbers[::-1])


@given(rows, st.data())
def test_a_damaged_report_is_read_or_refused(row, data):
    message = bytearray(serialised([outcome_of(row)]))
    message[data.draw(st.integers(0, len(message) - 1))] = data.draw(st.integers(0, 255))
    try:
        read = lines_of(
            OutcomeBatch(bytes(message[: data.draw(st.integers(0, len(message)))]), 3, 100)
        )
    except RequestError:
        return
    assert all(each["floor"] >= 0 and ("price" in each or not each["sold"]) for each in read)


@pytest.mark.parametrize("row", [{"arm": "é"}, {"user_id": "é"}, {"page_url": "a?é"}])
def test_text_that_is_not_utf_8_is_refused(row):
    message = serialised([outcome_of(row | {"floor": 1})]).replace("é".encode(), b"\xc3(")
    with pytest.raises(RequestError, match="not UTF-8"):
        OutcomeBatch(message, 3, 100)


@pytest.mark.parametrize(
    ("bids", "cause"),
    [
        ([{"bidder": " "}], r"bids\[0\].bidder: is required"),
        ([{"bidder": "a"}, {"bidder": "A "}], r"bids\[1\].bidder: is named twice"),
        ([{"bidder": "a", "price": -1}], "bids.price: must be a price"),
        ([{"bidder": "a", "explore_centre": np.nan}], "bids.explore_centre: must be a price"),
        ([{"bidder": "a", "floor": np.nan}], "bids.floor: must be a price"),
        ([{"bidder": str(number)} for number in range(201)], "bids: .* limit of 200"),
    ],
)
def test_bad_bids_are_refused(bids, cause):
    with pytest.raises(RequestError, match=rf"outcomes\[0\].{cause}"):
        OutcomeBatch(serialised([pb.Outcome(floor=1, bids=bids)]), 3, 100)


def test_an_unsold_price_that_repeats_the_floor_is_dropped_as_the_log_reader_drops_it():
    outcomes = [pb.Outcome(floor=0.5, price=0.5, sold=sold) for sold in (False, True)]
    lines = lines_of(OutcomeBatch(serialised(outcomes), 3, 100))
    assert [line.get("price") for line in lines] == [None, 0.5]
    with pytest.raises(RequestError, match=r"outcomes\[0\].price: 0.6 is a price, but"):
        OutcomeBatch(serialised([pb.Outcome(floor=0.5, price=0.6)]), 3, 100)
