"""Events come from the open web. Junk is counted and shown, and changes no other row."""

import copy
import gzip
import json

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from floorcast.errors import FloorcastError
from floorcast.ingest.prebid.decoding import BlockDecoder
from floorcast.ingest.prebid.events import import_prebid
from floorcast.ingest.skipped import Skipped
from floorcast.logs.blocks import LONGEST_LINE
from floorcast.progress import no_progress
from floorcast.settings import Settings
from tests.prebid.pages import ADAPTER, BANNER, VIDEO, ad_unit, set_up, visit
from tests.prebid.test_events import bid, event, stated
from tests.stores import load_log

NOON = 1767623400000
ODD_VALUES = [
    None, True, -1, 0, 1e9, 1e300, 10**400, "", " ", "NaN", "Infinity", "XXX", "\0", "\ud800",
    "é" * 70_000, [], {}, [[]], [None], [{}], {"": {}}, [1, 2], [["a", "b", {}, []]],
]  # fmt: skip


def line(auction, **changes):
    return json.dumps({"timestamp": NOON, "auctionId": "junk"} | auction | changes).encode()


def sound(count):
    return [
        line(event([bid(2, 0.5)] * (n % 2)), timestamp=NOON + n, auctionId=n) for n in range(count)
    ]


def run(folder, lines, name="events.jsonl"):
    content = b"".join(each + b"\n" for each in lines)
    (folder / name).write_bytes(gzip.compress(content, 1) if name.endswith(".gz") else content)
    out = folder / "log.parquet"
    imported = import_prebid([folder / name], Settings(), out, no_progress)
    return pl.read_parquet(out).sort("timestamp", "request_id", "impression_id", "prebid"), imported


# Its bid shows another floor, so the sound rows would be left out if any of it counted.
SPOILER = bid(2, 0.7)
MANY = [f"b{n}" for n in range(201)]
JUNK = {
    "not one JSON object": b"GET / HTTP/1.1",
    "line is not one": b"\x00\xff\xfe\x89PNG",
    "is not one JSON": line(event([SPOILER])).replace(b"junk", b"\xff"),
    "the line is not": b'{"args":' * 200_000 + b"1" + b"}" * 200_000,
    "no list bidderRequests": b"{}",
    "bidderRequests[0].bids": line(event([SPOILER]), bidderRequests=[{"bids": 5}]),
    "Expected `object | null`, got `int`": line(event([SPOILER], request={"ortb2": 7})),
    "cpm cannot be -1": line(event([SPOILER, bid(-1)])),
    "cpm cannot be 'NaN'": line(event([SPOILER, bid("NaN")])),
    "cpm cannot be 1000000000.0": line(event([SPOILER, bid(1e9)])),
    "cpm cannot be 10000": line(event([SPOILER, bid(10**400)])),
    "floorValue cannot be 1e+300": line(event([bid(1, 1e300)])),
    "timestamp cannot be 'noon'": line(event([SPOILER]), timestamp="noon"),
    "timestamp cannot be 1767623400": line(event([SPOILER]), timestamp=NOON // 1000),
    "'XXX' has no rate": line(event([SPOILER, bid(1, currency="XXX")])),
    "7 is not a currency": line(event([SPOILER, bid(1, currency=7)])),
    "has 201 bidders": line(event(request=stated(*MANY))),
    "from 201 bidders": line(event([bid(1, bidderCode=n) for n in MANY], asked={"bidder": None})),
    "201 ad units": line(event(request={"bids": [{"adUnitCode": code} for code in MANY]})),
    "201 sizes": line(
        event(asked={"mediaTypes": {"banner": {"sizes": [[1, n + 1] for n in range(201)]}}})
    ),
    "cannot be named": line(event([SPOILER, bid(1, bidderCode="x" * 201)])),
    "bytes of text": line(event([SPOILER]), auctionId="x" * 70_000),
}


@pytest.mark.parametrize("cause", JUNK)
def test_junk_is_named_and_leaves_no_trace(tmp_path, cause):
    expected, _ = run(tmp_path, lines := sound(20))
    log, imported = run(tmp_path, [*lines[:3], JUNK[cause], *lines[3:]])
    assert_frame_equal(log, expected)
    _, count, example = imported.lines()
    assert count == "Skipped 1 broken row of 21:" and "line 4: " in example and cause in example


def test_any_share_of_junk_is_set_aside_but_something_must_be_usable(tmp_path):
    junk = [b"junk"] * 1000
    log, imported = run(tmp_path, [*junk, b"", *sound(2)])
    assert log.height == 2 and imported.lines()[1] == "Skipped 1,000 broken rows of 1,002:"
    assert len(imported.lines()) == 2 + 5
    with pytest.raises(FloorcastError, match=r"no rows to keep\nSkipped 1,000 broken rows"):
        run(tmp_path, junk)


@pytest.mark.parametrize(("events", "strays"), [(20, 2), (100, 5), (1000, 10)])
def test_a_currency_with_no_rate_stops_the_import_unless_it_is_a_stray(tmp_path, events, strays):
    foreign = line(event([bid(1, currency="eur")]))
    assert run(tmp_path, [*sound(events), *[foreign] * strays])[0].height == events
    with pytest.raises(FloorcastError, match=rf"line {events + 1}: 'EUR' has no rate; give its"):
        run(tmp_path, [*sound(events), *[foreign] * (strays + 1)])


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", ["events.jsonl", "events.jsonl.gz"])
def test_lines_keep_their_numbers_across_blocks_and_workers(tmp_path, monkeypatch, name, workers):
    expected, _ = run(tmp_path, lines := sound(30))
    monkeypatch.setattr("floorcast.ingest.prebid.events.BLOCK_BYTES", 1000)
    monkeypatch.setattr("floorcast.ingest.prebid.events.workers_for", lambda _: workers)
    endless = b"{" + b" " * (2 * LONGEST_LINE + 5000) + b"}"
    log, imported = run(tmp_path, [*lines[:10], endless, *lines[10:], b"junk"], name)
    assert_frame_equal(log, expected)
    assert [each.partition(", ")[2] for each in imported.skipped.examples] == [
        "line 11: the line is over 16 MB long",
        "line 32: the line is not one JSON object",
    ]


@pytest.fixture(scope="module")
def real_events():
    """Those of the page's script, and whole ones."""
    page = {
        "adUnits": [ad_unit("top", BANNER | VIDEO), ad_unit("side")],
        "floors": {"schema": {"fields": ["mediaType"]}, "values": {"banner": 1, "video": 4}},
        "scripts": [*set_up(), ADAPTER],
        "auctions": 3,
    }
    return [json.loads(each) for each in visit(page)[0]["events"]]


@pytest.fixture(scope="module")
def real_log(real_events, tmp_path_factory):
    return run(tmp_path_factory.mktemp("real"), map(line, real_events))[0]


def mutated(original, rng):
    """An event with one part replaced or removed, or with one of its bytes changed."""
    parent = mutant = copy.deepcopy(original) | {"auctionId": "mutant"}
    if rng.random() < 0.15:
        text = bytearray(line(mutant))
        text[rng.randrange(len(text))] = rng.choice(b'\0\xff"\\{]-9')
        return bytes(text)
    while True:
        keys = list(parent) if type(parent) is dict else range(len(parent))
        nested = [key for key in keys if type(parent[key]) in (dict, list) and parent[key]]
        if not nested or rng.random() < 0.25:
            break
        parent = parent[rng.choice(nested)]
    if rng.random() < 0.1:
        del parent[rng.choice(keys)]
    else:
        parent[rng.choice(keys)] = rng.choice(ODD_VALUES)
    return json.dumps(mutant).encode()


@settings(
    max_examples=10,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(rng=st.randoms(use_true_random=True))
def test_mutated_events_are_set_aside_or_make_sound_rows(real_events, real_log, tmp_path, rng):
    mutants = [mutated(rng.choice(real_events), rng) for _ in range(100)]
    decode = BlockDecoder(Settings())
    junk = [each for each in mutants if not decode([each]).sound_events]
    assert 0 < len(junk) < len(mutants)
    # Enough copies of the real events that a few odd currencies are strays.
    lines = [*map(line, real_events)] * 10
    log, _ = run(tmp_path, [*junk, *lines])
    assert_frame_equal(log.unique(maintain_order=True), real_log)

    log, _ = run(tmp_path, [*mutants, *lines])
    # Those that pass for real may leave a whole event's floor in doubt, but not one that is stated.
    from_script = real_log.filter(pl.col("prebid").str.contains('"js":{"country"', literal=True))
    assert from_script.height == 6 and all(row in log.rows() for row in from_script.rows())
    assert load_log([tmp_path / "log.parquet"], Settings(), skipped=(skipped := Skipped())).height
    assert not skipped.count
    for row in log.drop_nulls("bids").to_dicts():
        made = [each for each in row["bids"] if each["price"]]
        if row["sold"]:
            assert row["price"] in [each["price"] for each in made]
        else:
            assert all(each["price"] < each["floor"] for each in made)
