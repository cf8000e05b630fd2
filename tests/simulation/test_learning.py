import copy

import numpy as np
import polars as pl
import pytest

from floorcast.simulation.learning.market import LearningMarket, MarketShape
from floorcast.simulation.responses import BidderKind as Kind
from tests.commands import floorcast


def market_of(kind, **shape):
    kinds = [kind, Kind.FIXED, Kind.FIXED]
    return LearningMarket(
        3, MarketShape(kinds, placements=4, countries=1, sites=1, auctions=4000, **shape)
    )


def bids_after(market, multiples, days):
    """The first bidder's bids under the static floors, after these days under multiples of them."""
    market = copy.deepcopy(market)
    for number in range(days + 1):
        day = market.next_day()
        floors = np.repeat(
            (market.static_floors * (multiples if number < days else 1))[day.cells, None], 3, 1
        )
        floors[:, 1:] = 0
        bids = market.bids(day, floors)[:, 0]
    return np.bincount(day.cells, bids)


@pytest.mark.parametrize("kind", [each for each in Kind if each is not Kind.PACED])
def test_only_learners_remember_past_floors(kind):
    market = market_of(kind)
    change = bids_after(market, 2.5, 6).sum() / bids_after(market, 1, 6).sum() - 1
    assert change == 0 if kind in (Kind.FIXED, Kind.READS) else change > 0.05


def test_a_slow_learner_takes_longer_and_one_by_site_moves_in_every_cell():
    def change(multiples, **shape):
        market = market_of(Kind.AVERAGES, **shape)
        return bids_after(market, multiples, 2) / bids_after(market, 1, 2) - 1

    assert 0 < change(2, slow=1).mean() < 0.6 * change(2).mean()
    one_cell = np.array([4, 1, 1, 1])
    assert not change(one_cell)[1:].any() and (change(one_cell, by_site=1)[1:] > 0).all()


def test_a_paced_bidder_spends_its_budget_whatever_the_floor():
    def spend(kind, multiple):
        market, total = market_of(kind), 0
        for number in range(21):
            day = market.next_day()
            floors = (market.static_floors[day.cells, None] * np.array([multiple, 1, 1])).round(2)
            bids = market.bids(day, floors)
            total += (number >= 14) * bids[:, 0] @ ((bids * (bids >= floors)).argmax(axis=1) == 0)
        return total

    assert spend(Kind.PACED, 1.5) == pytest.approx(spend(Kind.PACED, 1), rel=0.04)
    assert spend(Kind.READS, 1.5) != pytest.approx(spend(Kind.READS, 1), rel=0.08)


def test_the_command_writes_weeks_with_a_rhythm(tmp_path):
    out, options = tmp_path / "log.parquet", ("--response", "learning", "--rows", 7000, "--days", 7)
    floorcast("simulate", "--auction", "first", *options, "--bids", "--out", out)
    log = pl.read_parquet(out)
    days = log.group_by(pl.col("timestamp").dt.weekday()).len().sort("timestamp")["len"]
    assert days[:5].min() > days[5:].max() and log["bids"].list.len().max() == len(Kind)
    assert (
        "first price"
        in floorcast("simulate", "--auction", "second", *options, "--out", out, status=2).stderr
    )
