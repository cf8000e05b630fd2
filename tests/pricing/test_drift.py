import time

import numpy as np
import pytest
from scipy.stats import norm

from floorcast.auction import Auction, Outcomes, settle
from floorcast.features._hasher import Impressions
from floorcast.pricing._drift import STATE_DOUBLES, Drift
from tests.pricing.known_market import KnownMarket, ask

NOW, HOUR = 1e9, 3600


def new_drift():
    return Drift(np.zeros(STATE_DOUBLES), 2.0, HOUR)


def feed(drift, level, count, placement=0, seed=0):
    """Normal log bids around `level`, hidden below -0.2, for a model that expects them around 0."""
    for bid in np.random.default_rng(seed).normal(level, 0.5, count):
        shift = drift.shift(placement, NOW)
        rank = norm.cdf(max(bid, -0.2), shift, 0.5)
        drift.learn(placement, NOW, rank if bid >= -0.2 else 0, rank, 0.5)


def test_one_update_is_the_kalman_update():
    drift = new_drift()
    drift.learn(0, NOW, 0, 0.5, 0.5)
    prior = 0.05**2 + 0.03**2
    assert drift.shift(0, NOW) == pytest.approx(prior / np.sqrt(prior + 0.25) * -np.sqrt(2 / np.pi))


@pytest.mark.parametrize("level", [-0.5, 0, 0.35])
def test_finds_the_level_through_censoring_and_then_fades(level):
    drift = new_drift()
    feed(drift, level, 2000)
    assert drift.shift(0, NOW) == pytest.approx(level, abs=0.06)
    assert drift.shift(0, NOW + 2 * HOUR) == pytest.approx(drift.shift(0, NOW) / 4)


def test_a_placement_can_move_alone():
    drift = new_drift()
    for turn in range(300):
        feed(drift, 0.4, 10, placement=1, seed=turn)
        feed(drift, 0, 10, placement=2, seed=1000 + turn)
    assert drift.shift(1, NOW) - drift.shift(2, NOW) == pytest.approx(0.4, abs=0.08)


def test_absurd_outcomes_are_bounded():
    drift = new_drift()
    drift.learn(0, NOW, 1, 1, 0.5)
    assert 0 < drift.shift(0, NOW) < 0.02
    for _ in range(5000):
        drift.learn(0, NOW, 1, 1, 0.5)
    assert drift.shift(0, NOW) == pytest.approx(np.log(2))


def test_late_outcomes_are_ignored():
    drift = new_drift()
    assert drift.trusts(True, 0.2, NOW) and drift.trusts(True, 0.2, NOW - HOUR / 2)
    assert not drift.trusts(True, 0.2, NOW - 2 * HOUR)


def report(pricer, market, level, count, floor, keep=None):
    top, second, chance = market.auctions()
    drawn = np.random.default_rng(0).choice(len(top), count, p=chance / chance.sum())
    sold, price = settle(market.auction, floor, top[drawn] * level, second[drawn] * level)
    kept = np.ones(count, bool) if keep is None else sold == keep
    absent = np.full(kept.sum(), np.nan)
    outcomes = Outcomes(np.full(kept.sum(), floor), sold[kept], price[kept], absent, absent)
    pricer.learn(market.auction, Impressions(kept.sum()), outcomes)


@pytest.mark.parametrize("auction", Auction)
@pytest.mark.parametrize("level", [0.6, 1, 1.4])
def test_the_promised_failure_rate_follows_the_market(auction, level):
    market, drift = KnownMarket(auction, seed=3), new_drift()
    pricer = market.pricer(drifts={auction: drift})
    report(pricer, market, level, 3000, 0.4)
    (answer,) = ask(pricer, auction=auction, risk=0.3).floors
    assert drift.overall_shift(time.time()) == pytest.approx(np.log(level), abs=0.15)
    assert market.failure_rate(answer.floor / level) == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("sold", [True, False])
def test_one_sided_reports_pause_learning(sold):
    market, drift = KnownMarket(), new_drift()
    pricer = market.pricer(drifts={Auction.SECOND: drift})
    report(pricer, market, 1, 20_000, 1.0, keep=sold)
    assert drift.one_sided and abs(drift.overall_shift(time.time())) < 0.15
    report(pricer, market, 1, 500, 1.0)
    assert not drift.one_sided
