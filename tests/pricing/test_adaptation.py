import time
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from floorcast.auction import Auction, Outcomes, settle
from floorcast.features._hasher import Impressions
from floorcast.pricing.drift.adaptation import Adaptation
from floorcast.simulation.market import Market
from tests.markets.faulty_reports import BUSIEST, Platform, faults, kept, left_of_a_jump, moved_by
from tests.pricing.known_market import KnownMarket, ask

MARKET = Market(5, hidden_spread=0.4)


def platform_for(landscape, **options):
    return Platform(landscape[0], MARKET, **options)


@pytest.mark.parametrize("fault", faults())
def test_faulty_reports_do_not_move_the_failure_rate(landscape, fault):
    assert abs(moved_by(faults()[fault], platform_for(landscape), rounds=13)) < 0.02


@pytest.mark.parametrize("fault", ["losses first", "half of the losses missing"])
def test_nor_do_they_on_a_replica_that_priced_none_of_them(landscape, fault):
    assert abs(moved_by(faults()[fault], platform_for(landscape, counted=False), rounds=13)) < 0.02


@pytest.mark.parametrize("fault", ["a random fifth", "losses in their own batch"])
def test_real_drift_is_followed_through_a_sample_and_through_sorted_reports(landscape, fault):
    platform = platform_for(landscape)
    stale = platform.failure_rate(0.7) - platform.failure_rate()
    assert abs(left_of_a_jump(faults()[fault], platform, 0.7, batch=1000)) < 0.4 * stale


@pytest.mark.parametrize("change", [pl.col("price") * 2.5, pl.col("price") * 1e6])
@pytest.mark.parametrize("culprit", [BUSIEST, pl.col("publisher_id") == "0"])
def test_one_placement_or_publisher_does_not_move_the_others(landscape, culprit, change):
    def failure_rate_of_the_others(wrong):
        platform, rates = platform_for(landscape, publishers=2), []
        for _ in range(8):
            rows = platform.auctions(1000)
            platform.report(
                rows.with_columns(pl.when(culprit & wrong).then(change).otherwise("price"))
            )
            rates.append(platform.failure_rate(where=~culprit))
        return np.mean(rates)

    assert failure_rate_of_the_others(True) == pytest.approx(
        failure_rate_of_the_others(False), abs=0.01
    )


def test_a_small_publisher_that_reports_only_wins_keeps_its_floors(landscape):
    platform, small = platform_for(landscape, publishers=10), pl.col("publisher_id") == "9"
    before = platform.failure_rate(where=small)
    for _ in range(25):
        platform.report(platform.auctions(1000).filter(pl.col("sold") | ~small))
    assert platform.drift.tally.learned > 15_000
    assert platform.failure_rate(where=small) == pytest.approx(before, abs=0.03)


def test_the_reason_is_known_and_learning_resumes_with_sound_reports(landscape):
    platform = platform_for(landscape)
    for reason, fault in (("losses_missing", kept(1, 0.4)), ("wins_missing", kept(0.4, 1))):
        platform.report(*fault(platform.auctions(4000), platform.rng))
        assert platform.drift.one_sided and platform.drift.waiting()[reason] > 1000
        platform.report(platform.auctions(4000))
        assert not platform.drift.one_sided
    assert (
        platform.drift.tally.learned == pytest.approx(8000, abs=50)
        and platform.drift.ignored["partial"] > 5000
    )


def test_late_outcomes_are_ignored_but_a_batch_from_a_fast_clock_makes_none_late(landscape):
    platform, when = platform_for(landscape), pl.col("timestamp")
    platform.report(platform.auctions(100))
    platform.report(platform.auctions(70).with_columns(when - timedelta(hours=2)))
    assert platform.drift.ignored["late"] == 70
    platform.report(platform.auctions(100).with_columns(when + timedelta(1)))
    rows = platform.auctions(100)
    platform.drift.note_priced(0, rows["timestamp"].max().timestamp())
    platform.report(rows)
    assert platform.drift.ignored["late"] == 70


@pytest.mark.parametrize("auction", Auction)
@pytest.mark.parametrize("level", [0.6, 1, 1.4])
def test_a_lone_placement_follows_a_market_that_is_known_exactly(auction, level):
    market, drift = KnownMarket(auction, seed=3), Adaptation(2, 3600)
    pricer, rng = market.pricer(drifts={auction: drift}), np.random.default_rng(0)
    top, second, chance = market.auctions()
    floor, absent = np.full(100, 0.4), np.full(100, np.nan)
    for _ in range(30):
        drawn = rng.choice(len(top), 100, p=chance / chance.sum())
        sold, price = settle(auction, floor, top[drawn] * level, second[drawn] * level)
        drift.note_priced(100, np.inf)
        pricer.learn(auction, Impressions(100), Outcomes(floor, sold, price, absent, absent))
    (answer,) = ask(pricer, auction=auction, risk=0.3).floors
    assert drift.overall_shift(time.time()) == pytest.approx(np.log(level), abs=0.2)
    assert market.failure_rate(answer.floor / level) == pytest.approx(0.3, abs=0.08)
