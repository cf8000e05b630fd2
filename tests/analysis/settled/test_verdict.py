import json

import numpy as np
import polars as pl
import pytest

from floorcast.analysis.settled.verdict import settled_verdicts
from floorcast.auction import Auction
from tests.commands import floorcast
from tests.markets.adaptive_market import AdaptiveMarket
from tests.markets.held_out_logs import held_out_log, true_uplift
from tests.markets.held_out_runs import run_with_cells_held_out
from tests.stores import store_of


def settled(log, auction=Auction.FIRST):
    with store_of(log.drop("static", strict=False)) as store:
        return settled_verdicts(store).get(auction)


def test_a_gain_at_once_that_does_not_last_is_called_a_loss(tmp_path):
    log = held_out_log(0, -0.2, days=35, at_once=0.12)
    log.write_parquet(tmp_path / "log.parquet")
    found = json.loads(floorcast("uplift", tmp_path / "log.parquet", "--json").stdout)
    truth, verdict = true_uplift(log), found["settled"]
    assert verdict["verdict"] == "loses" and verdict["low"] < truth < verdict["high"]
    last = log.tail(28 * 4000)
    assert verdict["money"]["value"] == pytest.approx(
        (last["price"].sum() - last["static"].sum()) / 1000, rel=0.25
    )
    assert found["arms"]["model"]["low"] > 0.1 and found["net"]["verdict"] == "undecided"
    assert set(found["arms"]) == {"model"}
    text = floorcast("uplift", tmp_path / "log.parquet").stdout
    assert text.startswith("The floors lose: with bidders settled") and "wins" not in text


def test_with_no_held_out_cell_nothing_is_called_a_win(tmp_path):
    log = held_out_log(1, 0, days=2, baseline=0, at_once=0.3).filter(pl.col("arm") != "held-out")
    log.write_parquet(tmp_path / "log.parquet")
    assert (
        json.loads(floorcast("uplift", tmp_path / "log.parquet", "--json").stdout)["settled"]
        is None
    )
    text = floorcast("uplift", tmp_path / "log.parquet").stdout
    assert text.startswith("No settled verdict. At once") and "wins" not in text


def test_a_floors_file_needs_no_arm_for_its_held_out_cells():
    named, unnamed = (settled(held_out_log(2, 0.1, named=each)) for each in (True, False))
    assert named.figures.verdict == "wins" and named.held_out == 2
    assert unnamed.gain.uplift.value == pytest.approx(named.gain.uplift.value)


def test_second_price_gets_the_same_verdict_whatever_the_order_of_the_rows():
    log = held_out_log(3, 0.1)
    other = log.sample(fraction=1, shuffle=True, seed=0).with_columns(auction=pl.lit("second"))
    assert settled(other, Auction.SECOND).gain.money.low == pytest.approx(
        settled(log).gain.money.low
    )


def test_a_site_that_was_paused_later_is_not_taken_for_held_out():
    log = held_out_log(4, 0.1, named=False)
    paused = (pl.col("placement_id") == "slot-0") & (pl.int_range(pl.len()) > 80_000)
    assert (
        settled(log.with_columns(floor=pl.when(paused).then(0.01).otherwise("floor"))).held_out == 2
    )


@pytest.mark.parametrize(
    ("options", "needs"),
    [
        ({"days": 10}, "4 more days"),
        ({"baseline": 0}, "the days before"),
        ({"cells": 6}, "there are 1 and 5"),
    ],
)
def test_it_says_what_a_verdict_still_needs(options, needs):
    found = settled(held_out_log(5, 0.1, a_day=1000, **options))
    assert needs in found.needs and found.as_json()["verdict"] == "undecided"
    assert np.isnan(found.as_json()["uplift"])


def test_the_interval_holds_the_truth():
    held = 0
    for seed in range(20):
        gains = np.random.default_rng(seed).normal(0.03, 0.03, 24)
        log = held_out_log(100 + seed, gains, 35, 24, a_day=600)
        found = settled(log).gain.uplift
        held += found.low < true_uplift(log) < found.high
    assert held >= 18


def test_spend_that_a_budget_only_moved_does_not_count():
    market = AdaptiveMarket(60, "paced", 24, auctions=12_000)
    log, truth = run_with_cells_held_out(
        market, np.where(np.array(market.kinds) == "paced", 1.6, 1), 21
    )
    gain = settled(log).gain
    assert {name[:5] for name in gain.paced} == {"paced"}
    unadjusted = (gain.money.value + gain.moved) / (gain.earned - gain.money.value - gain.moved)
    assert abs(gain.uplift.value - truth) < abs(unadjusted - truth)
    assert gain.uplift.low < truth < gain.uplift.high
