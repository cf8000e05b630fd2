"""A week in which one day is changed. The truth is that day's auctions run without the change."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from floorcast.analysis.uplift.experiment import experiment_in
from floorcast.analysis.uplift.unusual_days import unusual_days
from floorcast.auction import Auction
from floorcast.ingest.skipped import Skipped
from floorcast.reports.uplift_report import report_on_uplift
from floorcast.simulation.market import FIRST_DAY, Market
from floorcast.simulation.simulator import run_auctions
from tests.markets.experiments import DEFAULTS, assign, totals_of, uplift_of
from tests.markets.simulated_logs import earned
from tests.stores import store_of

MARKET, DAYS = Market(4, 0.2), 5
TRAFFIC = MARKET.traffic(np.random.default_rng(0), 30_000, days=DAYS)
BIDS = MARKET.bids(np.random.default_rng(1), TRAFFIC)
FLOORS = MARKET.usual_floors[TRAFFIC.placement]
IMPRESSIONS = assign(TRAFFIC.impressions.drop("header_bids"), 0, 0.3)
ODD_DAY = (FIRST_DAY + timedelta(2)).date()
ODD = (IMPRESSIONS["timestamp"].dt.date() == ODD_DAY).to_numpy()
LARGEST = int(np.bincount(BIDS.argmax(axis=1), BIDS.max(axis=1)).argmax())


def week(bids=1.0, floors=1.0, auction=Auction.FIRST):
    """With the odd day's bids and floors multiplied."""
    bids = BIDS * np.where(ODD[:, None], bids, 1)
    floors = np.broadcast_to((FLOORS * np.where(ODD, floors, 1))[:, None], BIDS.shape)
    outcomes = run_auctions(np.random.default_rng(2), MARKET, auction, bids, floors)
    return IMPRESSIONS.hstack(outcomes).with_columns(auction=pl.lit(auction.value))


def days_of(log):
    with store_of(log) as store:
        return unusual_days(experiment_in(store, DEFAULTS, Skipped()).rows, "UTC")


def assert_is_due_to(cause, log, before):
    (day,) = days_of(log)
    truth = (earned(log) - earned(before)) / 1000
    parts = {"mix": day.mix, "floors": day.floors, "prices": day.prices}
    parts |= {each.bidder: each.money for each in day.bidders}
    assert day.day == ODD_DAY and sum(parts.values()) == pytest.approx(day.difference)
    assert parts.pop(cause) == pytest.approx(truth, rel=0.3)
    assert all(abs(other) < 0.3 * abs(truth) for other in parts.values()), parts


def test_an_ordinary_week_has_no_such_day():
    assert days_of(week()) == []


def test_a_fall_in_all_bids_is_prices():
    assert_is_due_to("prices", week(bids=0.7), week())


@pytest.mark.parametrize("arms", [["model"], ["model", "control"]])
def test_raised_floors_are_floors_with_or_without_a_control_that_kept_its_own(arms):
    raised = 1 + 2.5 * IMPRESSIONS["arm"].is_in(arms).to_numpy()
    assert_is_due_to("floors", week(floors=raised), week())


def test_a_flood_of_cheap_traffic_is_mix():
    log = week()
    cheap = pl.col("price").fill_null(0).mean().over("placement_id").rank() < 0.3 * log.height
    flood = log.filter(cheap & pl.lit(pl.Series(ODD)))
    (day,) = days_of(pl.concat([log, *[flood] * 5]))
    assert day.mix == pytest.approx(day.difference, rel=0.2) and not day.bidders


@pytest.mark.parametrize("auction", Auction)
def test_a_large_bidder_that_stops_is_named_with_what_it_cost(auction):
    log, name = week(np.arange(8) != LARGEST, auction=auction), MARKET.bidders.names[LARGEST]
    assert_is_due_to(name, log, week(auction=auction))
    report = report_on_uplift(uplift_of(log), totals_of(log), [])
    assert any(f"“{name}” stopped bidding" in line for line in report.findings)


def test_a_bidder_that_bids_higher_is_told_from_prices():
    log = week(1 + (np.arange(8) == LARGEST))
    assert_is_due_to(MARKET.bidders.names[LARGEST], log, week())
