import json
import math
import os
import resource
import shutil
import signal
import stat
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import grpc
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorcast.auction import Auction, settle
from floorcast.protos import floors_pb2 as pb
from floorcast.protos._outcomes import OutcomeBatch
from floorcast.server.outcomes import outcome_log, seen
from floorcast.server.shared_state import turn_at
from floorcast.settings import Settings
from tests.gateway import Gateway, eventually, floors_request, refusal
from tests.protos.messages import add_impressions
from tests.stores import load_log


def outcome(number, **fields):
    usual = {"impression": {"id": "1"}, "request_id": f"r{number}", "floor": 0.5}
    return pb.Outcome(**usual | fields)


def batch(outcomes, **fields):
    return pb.ReportOutcomesRequest(**{"auction": 1, "outcomes": outcomes} | fields)


def report(stub, outcomes, **fields):
    response = stub.ReportOutcomes(batch(outcomes, **fields))
    return response.accepted, response.duplicates


def logging_gateway(tmp_path, settings=None, workers=1):
    options = ["--log-dir", tmp_path / "logs"]
    return Gateway(tmp_path / "models", tmp_path, settings, workers, options)


def test_outcomes_are_logged_for_training_and_privately(tmp_path):
    impression = {
        "id": "007",
        "user": {"id": "u7", "country": "us"},
        "page": {"url": "https://news.example/a?email=secret#part", "section": 'a "b"\nc'},
        "context": {"referrer": "https://s.example/?q=secret", "timestamp": {"seconds": 10**9}},
        "header_bids": [{"price": 0.5}, {"price": 1e-7}],
        "current_floor": 0,
    }
    sale = {"sold": True, "price": 2, "arm": "explore", "floor_probability": 0.1}
    private = {"id": "1", "user": {"id": "secret", "limit_tracking": True}}
    with logging_gateway(tmp_path, "rates.EUR = 1.25") as gateway:
        report(gateway.stub, [outcome(1, impression=impression, model_version="4", **sale)])
        report(gateway.stub, [outcome(2, impression=private)], currency="eur")
        report(gateway.stub, [outcome(3)], auction=2)
    (file,) = (tmp_path / "logs").glob("20??-??-??/*.jsonl")
    assert "secret" not in file.read_text()
    assert json.loads(file.read_text().splitlines()[0])["format_version"] == 2
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (file, *file.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]

    log = load_log([tmp_path / "logs"], Settings(rates={"EUR": 1.25}), auction=Auction.FIRST)
    sold, unsold = log.to_dicts()
    assert sold == sale | {
        "timestamp": datetime.fromtimestamp(10**9, UTC),
        "user_id": "u7",
        "country": "us",
        "page_url": "https://news.example/a",
        "section": 'a "b"\nc',
        "referrer": "https://s.example/",
        "header_bids": [0.5, 1e-7],
        "current_floor": 0,
        "explore_centre": None,
        "floor": 0.5,
        "currency": "USD",
        "auction": "first",
        "request_id": "r1",
        "impression_id": "007",
        "model_version": "4",
    }
    assert (unsold["floor"], unsold["sold"], unsold["price"]) == (0.625, False, None)
    assert abs(datetime.now(UTC) - unsold["timestamp"]).total_seconds() < 600


def test_a_retry_counts_once_whoever_hears_it_and_after_kill_9(tmp_path):
    outcomes = [outcome(number) for number in range(50)]
    with logging_gateway(tmp_path, workers=2) as gateway:
        calls = [gateway.connect().ReportOutcomes.future(batch(outcomes * 2)) for _ in range(20)]
        assert sorted(call.result().accepted for call in calls) == [0] * 19 + [50]
        assert report(gateway.stub, [outcome(0, request_id="")] * 2) == (2, 0)
        assert gateway.metric("outcomes_total", result="duplicate") == 1950
        gateway.process.send_signal(signal.SIGSTOP)
        for worker in {each["pid"] for each in gateway.events("no_model")}:
            os.kill(worker, signal.SIGKILL)
        gateway.process.kill()
    with logging_gateway(tmp_path) as gateway:
        assert report(gateway.stub, [*outcomes, outcome(50)]) == (1, 50)
    assert sum(len(file.read_text().splitlines()) for file in tmp_path.rglob("*.jsonl")) == 53


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit")
def test_a_full_disk_is_the_reporters_error_alone(tmp_path):
    many = [outcome(number) for number in range(1, 100)]
    with logging_gateway(tmp_path) as gateway:
        report(gateway.stub, [outcome(0)])
        worker, unlimited = gateway.events("no_model")[0]["pid"], resource.RLIM_INFINITY
        resource.prlimit(worker, resource.RLIMIT_FSIZE, (1000, unlimited))
        assert refusal(gateway.stub.ReportOutcomes, batch(many))[0] == grpc.StatusCode.UNAVAILABLE
        assert gateway.stub.GetFloors(floors_request()).floors
        assert load_log([tmp_path / "logs"], Settings()).height == 1
        resource.prlimit(worker, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert report(gateway.stub, many) == (99, 0)
    assert load_log([tmp_path / "logs"], Settings()).height == 100


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"floor": None}, "floor"),
        ({"floor": -1}, "floor"),
        ({"sold": True}, "price"),
        ({"price": 1}, "price"),
        ({"sold": True, "price": math.inf}, "price"),
        ({"top_bid": math.nan}, "top_bid"),
        ({"floor_probability": 2}, "floor_probability"),
        ({"explore_centre": -1}, "explore_centre"),
        ({"arm": "x" * 20_000}, "arm"),
        ({"impression": {"min_floor": -1}}, "impression.min_floor"),
        ({"impression": {"user": {"id": "x" * 20_000}}}, "impression.user.id"),
        (
            {"impression": {"context": {"timestamp": {"seconds": 10**12}}}},
            "impression.context.timestamp",
        ),
    ],
)
def test_one_bad_outcome_refuses_the_batch(gateway, fields, named):
    code, message = refusal(gateway.stub.ReportOutcomes, batch([outcome(0), outcome(1, **fields)]))
    assert code == grpc.StatusCode.INVALID_ARGUMENT
    assert message.startswith(f"outcomes[1].{named}: ")
    assert gateway.metric("outcomes_total") == 0


def test_a_batch_is_limited_in_size_and_currency(gateway):
    call = gateway.stub.ReportOutcomes
    assert refusal(call, batch([{"floor": 0}] * 10_001))[1].startswith("outcomes: ")
    assert refusal(call, batch([outcome(0)], currency="JPY"))[1].startswith("currency: ")


def run_auctions(stub, market, rng, rows, level, reported=lambda outcome: True):
    """Price, sell and report some traffic. Returns the failure rate less the promised one."""
    traffic = market.traffic(rng, rows, days=0.01)
    request = floors_request(0, risk=0.5)
    add_impressions(traffic.impressions, request.impressions.add)
    for impression in request.impressions:
        impression.id = "1"
    floors = stub.GetFloors(request).floors
    top = market.bids(rng, traffic, level).max(axis=1)
    sold, prices = settle(Auction.FIRST, [each.floor for each in floors], top)
    outcomes = [
        outcome(
            rng.random(), impression=each, floor=floor.floor, sold=bool(won), price=price or None
        )
        for each, floor, won, price in zip(request.impressions, floors, sold, prices, strict=True)
    ]
    report(stub, list(filter(reported, outcomes)))
    return 1 - sold.mean() - np.mean([each.failure_rate for each in floors])


@pytest.mark.parametrize("level", [0.6, 1.4])
def test_the_promise_holds_again_within_2000_outcomes(market, models, tmp_path, level):
    rng = np.random.default_rng(0)
    with Gateway(models, tmp_path, workers=2) as gateway:

        def excess():
            silent = [gateway.connect(), market, rng, 1000, level, lambda _: False]
            return abs(np.mean([run_auctions(*silent) for _ in range(5)]))

        assert excess() > 0.08
        for _ in range(20):
            run_auctions(gateway.connect(), market, rng, 100, level)
        assert excess() < 0.03


def test_drift_is_shared_and_kept_for_its_own_model_alone(market, trained, models, tmp_path):
    def floor(gateway):
        return gateway.connect().GetFloors(floors_request()).floors[0].floor

    rng = np.random.default_rng(0)
    with Gateway(models, tmp_path, workers=2) as gateway:
        stale = floor(gateway)
        for _ in range(10):
            run_auctions(gateway.stub, market, rng, 100, 0.6)
        assert all(floor(gateway) < 0.85 * stale for _ in range(20))
        factor = gateway.metric("drift_factor", auction="first")
        assert factor < 0.85
    with Gateway(models, tmp_path) as gateway:
        assert floor(gateway) < 0.85 * stale
        assert gateway.metric("drift_factor") == pytest.approx(factor, rel=0.05)
        shutil.rmtree(models / "first_price/1")
        shutil.copytree(trained / "2", models / "first_price/1")
        eventually(lambda: gateway.metric("drift_factor") == 1)


def test_wins_alone_pause_adaptation(market, models, tmp_path):
    rng = np.random.default_rng(0)
    with Gateway(models, tmp_path) as gateway:
        for _ in range(10):
            run_auctions(gateway.stub, market, rng, 300, 1, lambda outcome: outcome.sold)
        assert gateway.metric("adaptation_paused", auction="first") == 1
        assert gateway.metric("drift_factor", auction="first") < 1.1


def test_files_rotate_by_hour_and_size(tmp_path, monkeypatch):
    monkeypatch.setattr(outcome_log, "LARGEST_FILE_BYTES", 6)
    writer, replica = outcome_log.OutcomeLog(), outcome_log.OutcomeLog()
    for day, hour in [(1, 5), (1, 5), (1, 5), (1, 6), (2, 6)]:
        writer.append(tmp_path, b"{}\n", datetime(2030, 1, day, hour))
    replica.append(tmp_path, b"{}\n", datetime(2030, 1, 2, 6))
    files = [(f.parent.name[-1], f.name[:2], f.stat().st_size) for f in tmp_path.glob("*/*")]
    first_day = [("1", "05", 3), ("1", "05", 6), ("1", "06", 3)]
    assert sorted(files) == [*first_day, ("2", "06", 3), ("2", "06", 3)]


IDS = st.tuples(st.text("a1 ", min_size=1, max_size=3), st.text("a1 ", min_size=1, max_size=3))


def read_batch(outcomes):
    return OutcomeBatch(batch(outcomes).SerializeToString(), 100_000, 100)


@given(st.lists(IDS, min_size=2, unique=True))
def test_different_ids_have_different_keys(ids):
    outcomes = [outcome(0, request_id=one, impression={"id": other}) for one, other in ids]
    assert len(set(read_batch(outcomes).keys)) == len(ids)


def test_the_latest_outcomes_are_remembered_in_bounded_space(tmp_path, monkeypatch):
    monkeypatch.setattr(seen, "BUCKETS", 256)
    outcomes = read_batch([outcome(number) for number in range(20_000)])
    seen.SeenOutcomes(tmp_path).add(outcomes, np.arange(20_000))
    new = seen.SeenOutcomes(tmp_path).new_rows(outcomes, Auction.FIRST)
    assert new[9999] == 9999 and new[-1] < 19_700


def test_ids_are_new_from_another_publisher_and_a_win_follows_an_unsold_report(tmp_path):
    def of(publisher, **fields):
        return outcome(0, impression={"id": "1", "page": {"publisher_id": publisher}}, **fields)

    won = {"sold": True, "price": 2}
    with logging_gateway(tmp_path) as gateway:
        assert report(gateway.stub, [of("a"), of("b")]) == (2, 0)
        assert report(gateway.stub, [of("a")], auction=2) == (1, 0)
        assert report(gateway.stub, [of("a", **won), of("a", **won), of("a")]) == (1, 2)
        assert report(gateway.stub, [of("c"), of("c", **won), of("c"), of("a")]) == (2, 2)
    log = load_log([tmp_path / "logs"], Settings())["auction", "publisher_id", "price"]
    assert log.rows() == [
        ("first", "b", None),
        ("second", "a", None),
        ("first", "a", 2),
        ("first", "c", 2),
    ]


def test_reports_past_the_limit_are_refused_while_the_disk_is_stuck(tmp_path):
    with logging_gateway(tmp_path) as gateway:
        with turn_at(Path(gateway.events("ready")[0]["state_dir"], "outcomes.lock")):
            calls = [gateway.stub.ReportOutcomes.future(batch([outcome(n)])) for n in range(70)]
            eventually(lambda: sum(call.done() for call in calls) == 6)
            assert gateway.stub.GetFloors(floors_request()).floors
        codes = Counter(call.code() for call in calls)
    assert codes == {grpc.StatusCode.OK: 64, grpc.StatusCode.RESOURCE_EXHAUSTED: 6}
