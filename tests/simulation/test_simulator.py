import numpy as np
import polars as pl
import pytest

from floorcast.auction import Auction
from floorcast.logs.schema import SCHEMA, best_header_bid
from floorcast.simulation.bidders import RESPONDING
from floorcast.simulation.market import Market
from floorcast.simulation.responses import BidderResponse
from floorcast.simulation.simulator import LoggingPolicy, simulate
from floorcast.simulation.varied_bidders import Behaviour

LOG = simulate(Market(1, 0.6), Auction.SECOND, 30_000)


def test_a_seed_fixes_the_log():
    assert LOG.equals(simulate(Market(1, 0.6), Auction.SECOND, 30_000))
    assert not LOG.equals(simulate(Market(1, 0.6), Auction.SECOND, 30_000, start_day=1))
    assert dict(LOG.schema).items() <= SCHEMA.items()
    assert LOG["timestamp"].is_sorted()


def test_the_market_is_hard():
    top, header_bid = LOG["true_top_bid"], best_header_bid(LOG)
    assert 0.005 < (top == 0).mean() < 0.2
    assert (top == 1).sum() > 5 * (top == 1.01).sum()
    assert top.max() > 50 * top.median()
    assert LOG["user_id"].is_unique().mean() > 0.25
    assert 0.05 < (LOG["floor"] == header_bid).mean() < 0.3


def test_header_bids_follow_the_hidden_value():
    def correlation(hidden_spread):
        market, rng = Market(1, hidden_spread), np.random.default_rng(0)
        traffic = market.traffic(rng, 20_000)
        top = market.bids(rng, traffic).max(axis=1)
        both = (top > 0) & (traffic.best_header_bid > 0)
        return np.corrcoef(np.log(top[both]), np.log(traffic.best_header_bid[both]))[0, 1]

    assert correlation(0.8) > correlation(0) + 0.08


def test_soft_floors_are_charged():
    log = simulate(
        Market(1), Auction.SECOND, 2000, logging_policy=LoggingPolicy(soft_floor=2.0)
    ).filter("sold")
    capped = pl.min_horizontal("true_top_bid", "soft_floor")
    assert (
        log.select(pl.max_horizontal("true_second_bid", "floor", capped) == pl.col("price"))
        .to_series()
        .all()
    )


@pytest.mark.parametrize("response", [*RESPONDING, BidderResponse.MIXED])
def test_responding_bidders_raise_bids_but_not_past_their_value(response):
    market, rng = Market(1, response=response), np.random.default_rng(0)
    bids = market.bids(rng, market.traffic(rng, 5000))
    raised = market.bidders.respond(rng, bids, np.full(5000, 1.5))
    moved = raised != bids
    assert moved.any() and (raised[moved] >= 1.5).all()
    assert ((bids <= raised) & (raised <= bids / 0.55 + 0.01)).all()
    assert (market.bidders.respond(rng, bids, np.zeros(5000)) == bids).all()


@pytest.mark.parametrize("behaviour", Behaviour)
def test_each_varied_bidder_responds_in_its_own_way(behaviour):
    market, rng = Market(3, response=BidderResponse.VARIED), np.random.default_rng(0)
    market.bidders.behaviours[:] = behaviour
    bids = market.bids(rng, market.traffic(rng, 5000))
    free, floored = (market.bidders.respond(rng, bids, np.full(5000, r)) for r in (0.0, 1.0))
    raised, left = (floored > free).any(), ((floored == 0) & (free > 0)).any()
    assert raised == (behaviour.name in ("CONSTANT_SHADING", "EQUILIBRIUM", "ANCHORED", "RIVAL"))
    assert left == (behaviour.name in ("DEPARTING", "RIVAL"))
    assert (floored[bids == 0] == 0).all() and (floored <= bids / 0.45 + 0.01).all()


def test_the_mix_of_varied_bidders_differs_by_seed_and_by_placement():
    markets = [Market(seed, response=BidderResponse.VARIED) for seed in range(6)]
    assert len({tuple(market.bidders.behaviours) for market in markets}) == 6
    traffic = markets[0].traffic(np.random.default_rng(0), 20_000)
    keenest = {traffic.join_chance[traffic.placement == n].mean(axis=0).argmax() for n in range(40)}
    assert len(keenest) > 4


def test_bids_by_bidder_agree_with_each_rows_outcome():
    market = Market(3, response=BidderResponse.VARIED)
    log = simulate(market, Auction.FIRST, 2000, logging_policy=LoggingPolicy(bids=True))
    for row in log.iter_rows(named=True):
        floors = {bid["floor"] for bid in row["bids"]}
        prices = [bid["price"] for bid in row["bids"] if bid["price"]]
        assert [bid["bidder"] for bid in row["bids"]] == market.bidders.names
        assert all(bid["price"] >= bid["floor"] for bid in row["bids"] if bid["price"])
        assert (row["floor"], row["price"]) == (min(floors), max(prices, default=None))
        assert (len(floors) > 1) == (row["arm"] == "explore")
