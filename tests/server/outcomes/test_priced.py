"""From what real gateways priced, through their logs, to the commands that read them."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from floorcast.auction import Auction, settle
from floorcast.model_store.pause import paused_traffic
from floorcast.model_store.versions import versions
from floorcast.protos import floors_pb2 as pb
from floorcast.server.outcomes.priced_log import PricedLog
from tests.commands import floorcast
from tests.gateway import Gateway, direct_only, eventually, floors_request
from tests.protos.messages import add_impressions
from tests.server.outcomes.test_recorder import report

# A first-price floor only loses in this market, and the model's fail far more often than control's.
SETTINGS = "experiment.control = 0.4\npolicy.risk = 0.5\nadaptation.enabled = false"


def priced_in(logs):
    """The count for each arm."""
    rows = [
        row for file in logs.rglob("*.priced") for row in json.loads(file.read_text())["priced"]
    ]
    return {arm: sum(row[3] for row in rows if row[2] == arm) for _, _, arm, *_ in rows}


def auctions(stub, market, rng, rows, days=0.08, **fields):
    traffic = market.traffic(rng, rows, start_day=1, days=days)
    request = pb.GetFloorsRequest(id=str(rng.random()), auction=1, **fields)
    impressions = traffic.impressions.with_columns(impression_id=pl.row_index().cast(str))
    add_impressions(impressions.with_columns(current_floor=0.05), request.impressions.add)
    floors = stub.GetFloors(request).floors
    top = market.bids(rng, traffic).max(axis=1)
    _, prices = settle(Auction.FIRST, [each.floor for each in floors], top)
    return [
        pb.Outcome(
            impression=impression,
            request_id=request.id,
            floor=floor.floor,
            arm=floor.arm,
            sold=bool(price),
            price=price or None,
        )
        for impression, floor, price in zip(request.impressions, floors, prices, strict=True)
    ]


def test_counts_of_workers_and_replicas_add_up_and_are_written_on_stopping(tmp_path):
    options = ["--log-dir", tmp_path / "logs"]
    with (
        Gateway(
            tmp_path / "models",
            tmp_path / "a",
            "experiment.control = 1\nexperiment.explore = 0",
            2,
            options,
        ) as one,
        Gateway(tmp_path / "models", tmp_path / "b", "", 1, options) as other,
    ):
        for _ in range(10):
            one.connect().GetFloors(floors_request(7, dry_run=False))
        eventually(lambda: priced_in(tmp_path / "logs") == {"control": 70})
        other.stub.GetFloors(floors_request(3))
        other.stub.GetFloors(pb.GetFloorsRequest(auction=2, impressions=[{}] * 2))
    assert priced_in(tmp_path / "logs") == {"control": 70, None: 3, "": 2}


class FixedCounts:
    def take(self):
        return [(0, "model", np.array([1.0, 0, 0]))]


@direct_only
def test_counts_outlast_a_failing_disk_and_a_clock_that_goes_back(tmp_path):
    log, now = PricedLog({Auction.FIRST: FixedCounts()}), datetime.now(UTC)
    (tmp_path / "logs").touch()
    log.write(tmp_path / "logs", now)
    (tmp_path / "logs").unlink()
    for hours in (0, 0, 24, 0):
        log.write(tmp_path / "logs", now + timedelta(hours=hours))
    assert priced_in(tmp_path / "logs") == {"model": 5}


@direct_only
def test_partial_reports_give_no_verdict_pause_or_model_but_a_sample_does(market, models, tmp_path):
    rng, logs = np.random.default_rng(0), tmp_path / "logs"
    with Gateway(models, tmp_path, SETTINGS, 2, ["--log-dir", logs]) as gateway:
        batches = [auctions(gateway.connect(), market, rng, 1000) for _ in range(16)]
        eventually(lambda: sum(priced_in(logs).values()) == 16_000)
        for outcomes in batches:
            report(gateway.stub, outcomes[::2])
        sample = shutil.copytree(logs, tmp_path / "sample")
        for outcomes in batches:
            report(gateway.stub, [each for each in outcomes[1::2] if each.sold])

        def uplift(folder, *options):
            done = floorcast("uplift", folder, "--json", "--config", gateway.config, *options)
            return json.loads(done.stdout)

        brake = "--brake", "--models", models
        for result in (uplift(logs), uplift(logs, *brake)):
            assert (result["arms"]["model"]["verdict"], result["arms"]["model"]["uplift"]) == (
                "undecided",
                None,
            )
            assert {hour["reason"] for hour in result["held_hours"]} == {"losses are missing"}
        eventually(lambda: gateway.metric("brake_blind", auction="first") == 1)
        retrained = floorcast("retrain", logs, "--auction", "first", "--models", models)
        assert "because losses are missing" in retrained.stdout
        assert versions(models, Auction.FIRST) == [1] and not paused_traffic(models)

        assert uplift(sample)["arms"]["model"]["verdict"] == "loses"
        for outcomes in batches:
            report(gateway.stub, outcomes)
        assert uplift(logs, *brake)["brake"]["first"]["paused"]
        eventually(lambda: gateway.metric("brake_age_seconds") < 5)
        eventually(lambda: gateway.metric("brake_blind") == 0)


@direct_only
def test_metrics_say_why_outcomes_do_not_move_the_drift(market, models, tmp_path):
    rng = np.random.default_rng(0)
    with Gateway(models, tmp_path) as gateway:
        outcomes = auctions(gateway.stub, market, rng, 1000, days=0.01, risk=0.3)
        report(gateway.stub, [each for n, each in enumerate(outcomes) if each.sold or n % 2])
        assert gateway.metric("outcomes_waiting", auction="first", reason="losses_missing") > 700
        assert gateway.metric("adaptation_paused") == gateway.metric("drift_factor") == 1
        report(gateway.stub, outcomes)
        assert gateway.metric("outcomes_waiting") == gateway.metric("adaptation_paused") == 0

        learned = gateway.metric("drift_factor")
        outcomes = auctions(gateway.stub, market, rng, 200, days=0.01, risk=0.3)
        for each in outcomes:
            each.floor, each.price = each.floor * 1e6, each.price * 1e6
        report(gateway.stub, outcomes)
        assert gateway.metric("outcomes_ignored_total", reason="implausible") == 200
        assert gateway.metric("drift_factor") == pytest.approx(learned, abs=0.001)


@direct_only
def test_wins_that_replace_a_no_sale_do_not_make_reports_complete(market, models, tmp_path):
    with Gateway(models, tmp_path) as gateway:
        outcomes = auctions(gateway.stub, market, np.random.default_rng(0), 1000, 0.01, risk=0.3)
        early = [pb.Outcome.FromString(each.SerializeToString()) for each in outcomes[:600]]
        for each in early:
            each.sold = False
            each.ClearField("price")
        report(gateway.stub, early)
        report(gateway.stub, wins := [each for each in outcomes[:600] if each.sold][:400])
        assert len(early) + len(wins) > 985
        assert gateway.metric("drift_factor") == 1
