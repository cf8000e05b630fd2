import math
import random
import struct
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from google.protobuf.json_format import ParseDict
from google.protobuf.message import DecodeError
from hypothesis import given, settings
from hypothesis import strategies as st

from floorcast.errors import RequestError
from floorcast.features.table import impressions_of, numbers_of, texts_of
from floorcast.logs.schema import FEATURE_COLUMNS, SCHEMA
from floorcast.pricing.pricer import Pricer
from floorcast.protos._calls import write_impressions
from floorcast.protos._request import read_request
from floorcast.protos.floors_pb2 import GetFloorsRequest, Impression
from floorcast.settings import Settings
from tests.protos.messages import add_impressions

VARINT, FIXED64, SIZED, GROUP, FIXED32 = 0, 1, 2, 3, 5
prices = st.floats(0, 1e6)
moments = st.integers(-(10**9), 4 * 10**9).map(lambda second: datetime.fromtimestamp(second, UTC))
rows = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(FEATURE_COLUMNS, st.text(max_size=150)),
        **dict.fromkeys(("current_floor", "min_floor", "floor"), prices),
        "header_bids": st.lists(prices, max_size=3),
        "timestamp": moments,
    },
)


def serialised(**fields):
    return ParseDict({"auction": 1} | fields, GetFloorsRequest()).SerializeToString()


def read(message):
    return read_request(message, 5, 1000)


@given(st.lists(rows, min_size=1, max_size=4))
def test_messages_and_columns_give_the_same_impressions(records):
    log, request = pl.DataFrame(records, schema=SCHEMA), GetFloorsRequest(auction=2)
    add_impressions(log, request.impressions.add)
    from_wire, from_table = read(request.SerializeToString()).impressions, impressions_of(log)
    np.testing.assert_array_equal(from_wire.hashes, from_table.hashes)
    np.testing.assert_array_equal(from_wire.numbers, from_table.numbers)


@given(st.lists(rows, min_size=1, max_size=4))
def test_columns_are_written_as_protobuf_would_write_them(records):
    log, expected = pl.DataFrame(records, schema=SCHEMA), GetFloorsRequest()
    best = pl.col("header_bids").list.max()
    plain = log.with_columns(
        pl.col(pl.String).replace("", None),
        header_bids=pl.when(best > 0).then(pl.concat_list(best)),
    )
    add_impressions(plain, expected.impressions.add)
    written = b"".join(write_impressions(texts_of(log), numbers_of(log)))
    assert GetFloorsRequest.FromString(written) == expected


def test_reads_the_terms():
    request = read(serialised(auction=2, risk=0.25, currency="eur", objective=2, dry_run=True))
    terms = (request.auction, request.risk, request.currency, request.objective, request.dry_run)
    assert terms == (2, 0.25, "eur", 2, True)
    assert math.isnan(read(serialised()).risk)


def test_a_text_may_be_as_long_as_the_limit():
    longest = "x" * 1000
    impression = {"id": longest, "user": {"id": longest}}
    assert len(read(serialised(id=longest, impressions=[impression])).impressions) == 1


def test_limited_tracking_hides_the_user_id():
    users = [{"id": "u7", "limit_tracking": True}, {}, {"id": "u7"}]
    hidden, absent, shown = read(
        serialised(impressions=[{"user": u} for u in users])
    ).impressions.hashes
    assert list(hidden) == list(absent) != list(shown)


def test_skips_fields_of_a_later_contract():
    unknown = b"\xf8\x07\x01" + b"\xfa\x07\x02hi" + b"\xfd\x07abcd" + b"\xf9\x07abcdefgh"
    request = GetFloorsRequest(auction=1, impressions=[{"user": {"id": "u"}}])
    plain = read(request.SerializeToString()).impressions.hashes
    for message in (request, request.impressions[0], request.impressions[0].user):
        message.MergeFromString(unknown)
    np.testing.assert_array_equal(read(request.SerializeToString()).impressions.hashes, plain)


@pytest.mark.parametrize(
    ("fields", "start"),
    [
        ({"auction": 0}, "auction:"),
        ({"auction": 7}, "auction:"),
        ({"objective": 9}, "objective:"),
        *(({"risk": risk}, "risk:") for risk in (0, 1, -0.1, "NaN")),
        ({"impressions": [{}] * 6}, "impressions: 6 is more"),
        ({"impressions": [{}, {"current_floor": -1}]}, "impressions[1].current_floor:"),
        ({"impressions": [{"min_floor": "Infinity"}]}, "impressions[0].min_floor:"),
        (
            {"impressions": [{"header_bids": [{"price": "NaN"}]}]},
            "impressions[0].header_bids.price:",
        ),
        ({"impressions": [{"page": {"url": "x" * 1001}}]}, "impressions[0].page.url:"),
        ({"impressions": [{"id": "x" * 1001}]}, "impressions[0].id:"),
        ({"id": "x" * 1001}, "id:"),
    ],
)
def test_names_the_field_at_fault(fields, start):
    with pytest.raises(RequestError) as raised:
        read(serialised(**fields))
    assert str(raised.value).startswith(start)


WHOLE = serialised(id="r", impressions=[{"id": "1", "user": {"os": "iOS"}, "current_floor": 1}] * 2)
PRICER = Pricer(Settings(rates={"EUR": 2}, serve={"max_field_bytes": 8}), {})


def everything_read(message):
    """All that the gateway takes from a request, or its error. The response shows the ids."""
    try:
        request = read_request(message, 1000, 8)
        terms = request.auction, request.objective, request.risk, request.dry_run, request.currency
        arrays = request.impressions.hashes.tolist(), request.impressions.numbers.tolist()
        return repr((terms, arrays, PRICER.answer(message)))
    except RequestError as error:
        return error


def assert_read_as_protobuf_reads_it(message):
    """Protobuf writes each field once and in order, which the tests above show to be read right."""
    parsed = GetFloorsRequest.FromString(message)
    parsed.DiscardUnknownFields()
    ours, expected = everything_read(message), everything_read(parsed.SerializeToString())
    assert str(ours) == str(expected)
    return isinstance(ours, str)


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def entry(number, kind, content):
    size = varint(len(content)) if kind == SIZED else b""
    end = varint(number << 3 | GROUP + 1) if kind == GROUP else b""
    return varint(number << 3 | kind) + size + content + end


def any_encoding(rng, descriptor, depth=0):
    """Fields in any order and any number of times, among unknown ones and those of a wrong type."""
    entries = []
    for _ in range(rng.randint(0, 6)):
        field, mistake = rng.choice(descriptor.fields), rng.random() < 0.04
        if rng.random() < 0.15:
            kind = rng.choice([FIXED32, GROUP] if depth < 3 else [FIXED32])
            content = any_encoding(rng, descriptor, depth + 1) if kind == GROUP else b"abcd"
            entries.append(entry(rng.choice([field.number, 99, 2**29 - 1]), kind, content))
        elif field.message_type:
            parts = (any_encoding(rng, field.message_type, depth) for _ in range(rng.randint(1, 2)))
            entries += [entry(field.number, SIZED, part) for part in parts]
        elif field.type == field.TYPE_STRING:
            text = "over the limit" if mistake else rng.choice(["", "EUR", "usd"])
            entries.append(entry(field.number, SIZED, text.encode()))
        elif field.type == field.TYPE_DOUBLE:
            number = rng.choice([-1, math.nan]) if mistake else rng.random()
            entries.append(entry(field.number, FIXED64, struct.pack("<d", number)))
        else:
            large = field.name in ("seconds", "nanos") or mistake
            number = rng.randint(-(2**40), 2**40) if large else rng.randint(0, 2)
            entries.append(entry(field.number, VARINT, varint(number)))
    return b"".join(entries)


def test_any_encoding_of_a_message_is_read_as_protobuf_reads_it():
    rng, impression = random.Random(0), Impression.DESCRIPTOR
    messages = [
        serialised()
        + entry(5, SIZED, any_encoding(rng, impression))
        + any_encoding(rng, GetFloorsRequest.DESCRIPTOR)
        for _ in range(3000)
    ]
    valid = sum(map(assert_read_as_protobuf_reads_it, messages))
    assert 1000 < valid < 2900


@pytest.mark.parametrize(
    "group",
    [b"\x7b", b"\x7c", b"\x7b\x74", b"\x7b" * 100_000, b"\x00\x01"],
    ids=["open", "unopened", "mismatched", "deep", "field 0"],
)
def test_what_protobuf_cannot_skip_is_refused(group):
    with pytest.raises(DecodeError):
        GetFloorsRequest.FromString(WHOLE + group)
    with pytest.raises(RequestError, match="not a valid protobuf"):
        read(WHOLE + group)


def test_a_damaged_message_is_refused_or_read_as_protobuf_reads_it():
    compared = []

    @settings(max_examples=1000)
    @given(st.integers(0, len(WHOLE)), st.integers(0, 3), st.binary(max_size=12))
    def check(start, cut, patch):
        damaged = WHOLE[:start] + patch + WHOLE[start + cut :]
        everything_read(damaged)
        # Protobuf also refuses faults in fields that the gateway never reads.
        with suppress(DecodeError):
            assert_read_as_protobuf_reads_it(damaged)
            compared.append(damaged)

    check()
    assert len(set(compared) - {WHOLE}) > 20


def test_a_cut_message_is_refused():
    with pytest.raises(RequestError, match="not a valid protobuf"):
        read(WHOLE[:-3])
