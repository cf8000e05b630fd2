from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorcast.ingest.plain_rows import PlainRows
from floorcast.ingest.reader import read_rows
from floorcast.pricing.batches import batches_of
from floorcast.settings import Settings

SETTINGS = Settings(rates={"EUR": 2}, logs={"columns": {"placement_id": "slot"}})
PRICES = st.floats(0, 1000) | st.integers(0, 9)
TIMES = st.datetimes(
    datetime(1990, 1, 1),
    datetime(2100, 1, 1),
    timezones=st.sampled_from([UTC, timezone(timedelta(hours=5.5))]),
)
TEXTS = st.none() | st.text(max_size=8) | st.sampled_from([" USA", "7.0", "'=1", "null"])


def rows_in(currency, times):
    cells = dict.fromkeys(["user_id", "Country", "slot", "page_url", "arm", "unknown"], TEXTS)
    cells |= dict.fromkeys(["current_floor", "min_floor", "floor", "price"], st.none() | PRICES)
    cells |= {"header_bids": st.none() | st.lists(PRICES, max_size=3), "timestamp": times}
    row = st.fixed_dictionaries({"currency": st.just(currency)}, optional=cells)
    return st.lists(row, min_size=1, max_size=4)


@given(
    rows_in(None, TIMES.map(datetime.isoformat))
    | rows_in("EUR", TIMES.map(lambda t: t.astimezone(UTC)))
)
def test_plain_rows_are_hashed_as_the_reader_would(rows):
    plain, read = PlainRows(SETTINGS).batches(rows), batches_of(read_rows(rows, SETTINGS))
    (one,), (other,) = plain.each, read.each
    assert (plain.rows, plain.probed, one.currency) == (read.rows, read.probed, other.currency)
    np.testing.assert_array_equal(one.impressions.hashes, other.impressions.hashes)
    np.testing.assert_allclose(one.impressions.numbers, other.impressions.numbers, rtol=1e-14)


@pytest.mark.parametrize(
    "rows",
    [
        [],
        ["a"],
        [{"current_floor": "1,50"}],
        [{"current_floor": -1}],
        [{"current_floor": True}],
        [{"min_floor": float("nan")}],
        [{"header_bids": "1|2"}],
        [{"slot": 7.0}],
        [{"arm": ["a"]}],
        [{"timestamp": "2026-01-05 14:30"}],
        [{"timestamp": 1767623400}],
        [{"currency": "JPY"}],
        [{"currency": "EUR"}, {"currency": "USD"}],
        [{"format_version": 99}],
    ],
)
def test_whatever_needs_cleaning_or_blame_is_left_to_the_reader(rows):
    assert PlainRows(SETTINGS).batches(rows) is None
