"""Second-price revenue on the next simulated day, as a gain over no floor.

python -m benchmarks.floors.second_price [--awkward-logs]
"""

import argparse

import numpy as np
import polars as pl

from benchmarks.floors.models import pricer_from
from floorcast.auction import Auction
from floorcast.pricing.table import price_table
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import LoggingPolicy, simulate
from tests.markets.yardsticks import Day

AUCTION = Auction.SECOND
HIDDEN_SPREADS = (0.0, 0.2, 0.4, 0.6, 0.8)
AWKWARD = {
    "one static floor": (LoggingPolicy(0, 0, 0.8), False),
    "a static floor for each placement": (LoggingPolicy(0, 0), False),
    "no floor, no unsold row": (LoggingPolicy(0, 0, 0.0), True),
    "wins alone": (LoggingPolicy(), True),
}


def against_yardsticks(market, rows):
    pricer = pricer_from([simulate(market, AUCTION, rows)], AUCTION)
    day = Day.draw(market, AUCTION, 100_000, 1)
    floors, errors = {}, []
    for risk in (None, 0.1, 0.2, 0.3, 0.4, 0.5):
        answers = price_table(pricer, day.traffic.impressions, AUCTION, risk)
        floors[risk] = answers["recommended_floor"].to_numpy()
        errors.append(day.failure_rate(floors[risk]) - answers["failure_rate"].mean())
    revenues = (
        day.earned(floors[None]).sum(),
        day.best_fixed(day.traffic.placement),
        day.best_per_impression(),
    )
    model, placement, impression = np.array(revenues) / day.earned(0).sum() - 1
    print(
        f"hidden spread {market.hidden_spread}: model {model:+.1%}, best per placement "
        f"{placement:+.1%}, best per impression {impression:+.1%} ({model / impression:.0%} of "
        f"it); worst real minus promised failure rate {max(errors, key=abs):+.3f}",
        flush=True,
    )


def against_logged_floors(market, rows):
    day = Day.draw(market, AUCTION, 100_000, 1)
    for name, (logging_policy, wins_alone) in AWKWARD.items():
        log = simulate(market, AUCTION, rows, logging_policy=logging_policy).filter(
            pl.col("sold") | (not wins_alone)
        )
        answers = price_table(pricer_from([log], AUCTION), day.traffic.impressions, AUCTION)
        logged = logging_policy.draw(np.random.default_rng(0), market, day.traffic)[
            "floor"
        ].to_numpy()
        gain = day.earned(answers["recommended_floor"].to_numpy()).sum() / day.earned(logged).sum()
        print(f"hidden spread {market.hidden_spread}, {name}: {gain - 1:+.1%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--awkward-logs", action="store_true", help="gain over the logged floors")
    arguments = parser.parse_args()
    measure = against_logged_floors if arguments.awkward_logs else against_yardsticks
    for number, spread in enumerate(HIDDEN_SPREADS[:: 4 if arguments.awkward_logs else 1]):
        measure(Market(arguments.seed + number, spread), arguments.rows)


if __name__ == "__main__":
    main()
