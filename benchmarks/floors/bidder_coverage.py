"""How often `revenue.against_current` holds the truth, for a floor for each bidder."""

import argparse

import numpy as np

from benchmarks.floors.models import pricer_from
from floorcast.auction import Auction
from floorcast.evaluation.scorecard import Scorecard
from floorcast.pricing.bidder_table import price_bidders
from floorcast.settings import Settings
from tests.markets.bidder_markets import MARKETS, earned, explored_log


def intervals(market, rows, logs):
    rng = np.random.default_rng(0)
    pricer = pricer_from([explored_log(market.day(2 * rows, 0), rng, 0)], Auction.FIRST)
    day = market.day(4 * rows, 1)
    current = np.maximum(day.static_floors, day.header_bid)
    floors = price_bidders(pricer, day.impressions.with_columns(current_floor=current), day.names)
    truth = earned(day, floors.floors).sum() / earned(day, current).sum() - 1
    for number in range(logs):
        scorecard = Scorecard(pricer.by_auction[Auction.FIRST].model, Settings())
        scorecard.add(explored_log(market.day(rows, 2 + number), rng, 0.7 * (number % 2)))
        gain = scorecard.against(None)
        yield gain.low <= truth <= gain.high, gain.value - truth, gain.high - gain.value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000, help="in each later log")
    parser.add_argument("--seed", type=int, default=6000)
    parser.add_argument("--logs", type=int, default=25, help="of each market")
    options = parser.parse_args()
    for name, market in MARKETS.items():
        found = intervals(market(options.seed), options.rows, options.logs)
        covered, error, margin = np.mean(list(found), axis=0)
        print(f"{name}: {covered:.0%} covered; error {error:+.2%}; margin {margin:.2%}", flush=True)


if __name__ == "__main__":
    main()
