import math
import re
from datetime import UTC, datetime

import mmh3
import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from floorcast.features._hasher import hash_value
from floorcast.features._vocabulary import Vocabulary
from floorcast.features.fields import FIELDS, POSITION
from floorcast.features.synonyms import synonyms
from floorcast.features.table import impressions_of
from floorcast.logs.schema import FEATURE_COLUMNS

SYNONYMS = synonyms()
texts = st.text() | st.text("aZ?# \t\x1f/", max_size=40)


def expected_hash(column, value):
    """The slow, obvious twin of the hasher."""
    if column in ("page_url", "referrer"):
        value = re.split("[?#]", value)[0]
    value = value.strip()
    if not column.endswith("_id"):
        value = value.casefold()
    if column == "domain":
        value = value.removeprefix("www.") or value
    value = SYNONYMS.get(column, {}).get(value, value)
    return mmh3.hash64(value.encode(), FIELDS[POSITION[column]].seed, signed=False)[0]


@given(st.sampled_from(FEATURE_COLUMNS), texts)
@example("page_url", "HTTPS://News.Example/" + "A" * 3000 + "?q=1")
@example("user_id", "\u00a0Ünï ")
@example("domain", "WWW.News.example")
@example("domain", "www.bücher.example")
@example("country", " United States")
@example("domain", "www.")
@example("user_id", "\r\n\x0b\x0c\x1cu7\x1f\t\r")
def test_equals_mmh3(column, value):
    assert hash_value(column, value) == expected_hash(column, value)


@pytest.mark.parametrize("column", ["user_id", "section"])
def test_every_letter_is_folded_as_python_folds_it(column):
    for code in (*range(0x80, 0xD800), *range(0xE000, 0x11000), *range(0x1E900, 0x1E960)):
        value = f"{chr(code)}A{chr(code)}"
        assert hash_value(column, value) == expected_hash(column, value), hex(code)


def test_equals_mmh3_at_every_length():
    for size in range(70):
        value = "".join(chr(33 + (7 * index) % 90) for index in range(size))
        assert hash_value("user_id", value) == expected_hash("user_id", value)


def test_seeds_never_change():
    """Stored models hold these hashes."""
    seeds = [*range(1, 18), 10, 1001, 1002]
    assert [field.seed for field in FIELDS] == seeds


def test_page_and_referrer_share_values_and_other_fields_do_not():
    assert hash_value("page_url", "https://a.example/x?y") == hash_value(
        "referrer", "https://A.example/x#z"
    )
    assert hash_value("channel", "news") != hash_value("section", "news")
    assert hash_value("placement_id", "Top") != hash_value("placement_id", "top")


@given(st.lists(st.none() | texts, max_size=20))
def test_a_column_hashes_like_its_values(values):
    hashes = impressions_of(pl.DataFrame({"domain": pl.Series(values, dtype=pl.String)})).hashes
    assert hashes[:, POSITION["domain"]].tolist() == [
        expected_hash("domain", each or "") for each in values
    ]
    assert all(hashes[:, POSITION["os"]] == expected_hash("os", ""))


@given(st.datetimes(datetime(1950, 1, 1), datetime(2100, 1, 1)), st.floats(0.01, 1000))
def test_hour_and_header_bid(moment, bid):
    log = pl.DataFrame(
        {"timestamp": [moment.replace(tzinfo=UTC), None], "header_bids": [[bid / 2, bid], None]}
    )
    impressions = impressions_of(log)
    impressions.hash_numbers(2.0, 5 * 3600 + 1)
    hours, buckets = (
        impressions.hashes[:, POSITION["hour"]],
        impressions.hashes[:, POSITION["header_bid"]],
    )
    assert hours.tolist() == [expected_hash("hour", str(moment.hour)), expected_hash("hour", "5")]
    bucket = str(math.floor(4 * math.log2(2 * bid)))
    assert buckets.tolist() == [expected_hash("header_bid", each) for each in (bucket, "")]


@pytest.mark.parametrize(("bid", "bucket"), [(1e-9, "-40"), (2**-10, "-40"), (1e9, "79")])
def test_extreme_header_bids_share_the_outer_buckets(bid, bucket):
    impressions = impressions_of(pl.DataFrame({"header_bids": [[bid]]}))
    impressions.hash_numbers(1.0, 0)
    assert impressions.hashes[0, POSITION["header_bid"]] == expected_hash("header_bid", bucket)


@given(st.lists(st.integers(0, 2**64 - 1), unique=True, max_size=40), st.integers(0, 2**64 - 1))
def test_vocabulary_is_a_dictionary_with_a_rare_token_for_each_field(keys, other):
    vocabulary = Vocabulary(["os", "domain"], np.array(keys, np.uint64))
    hashes = np.tile(np.array([*keys, other], np.uint64)[:, None], len(FIELDS))
    known = {key: 2 + position for position, key in enumerate(keys)}
    expected = [[known.get(key, 0), known.get(key, 1)] for key in [*keys, other]]
    assert vocabulary.encode(hashes).tolist() == expected


def test_vocabulary_refuses_other_arrays():
    with pytest.raises(ValueError, match="contiguous uint64"):
        Vocabulary(["os"], []).encode(np.zeros((2, 3), np.uint64))
