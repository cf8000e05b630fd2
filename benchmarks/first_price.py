"""First-price revenue on the next simulated day, for each way that bidders respond to floors.

python -m benchmarks.first_price
"""

import argparse

import numpy as np

from benchmarks.models import pricer_from
from benchmarks.yardsticks import CANDIDATES, Day
from floorcast.auction import Auction
from floorcast.pricing.table import price_table
from floorcast.simulation.market import Market
from floorcast.simulation.responses import BidderResponse
from floorcast.simulation.simulator import simulate_chunks

AUCTION = Auction.FIRST
RISKS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)


def measure(market, response, rows):
    pricer = pricer_from(simulate_chunks(market, AUCTION, rows), AUCTION)
    day = Day.draw(market, AUCTION, 100_000, 1)
    current = market.usual_floors[day.traffic.placement]
    impressions = day.traffic.impressions.with_columns(current_floor=current)
    no_floor, gains, errors = day.earned(0).sum(), {}, []
    for risk in (None, *RISKS):
        answers = price_table(pricer, impressions, AUCTION, risk)
        floors = answers["recommended_floor"].to_numpy()
        gains[risk] = day.earned(floors).sum() / no_floor - 1
        errors.append(day.failure_rate(floors) - answers["failure_rate"].mean())
    single = day.best_fixed(np.zeros(len(current), int), CANDIDATES[:81:2]) / no_floor - 1
    risk = max(RISKS, key=gains.get)
    print(
        f"{response:9}: revenue objective {gains[None]:+.1%}, current floors "
        f"{day.earned(current).sum() / no_floor - 1:+.1%}, best single floor {single:+.1%}, best "
        f"fixed risk ({risk}) {gains[risk]:+.1%}; worst real minus promised failure rate "
        f"{max(errors, key=abs):+.3f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--seed", type=int, default=200)
    parser.add_argument("--response", type=BidderResponse, action="append")
    arguments = parser.parse_args()
    for number, response in enumerate(arguments.response or BidderResponse):
        measure(Market(arguments.seed + number, response=response), response, arguments.rows)


if __name__ == "__main__":
    main()
