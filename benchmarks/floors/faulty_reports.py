"""How far faulty reports move the real failure rate, and how fast real drift is followed.

Each figure is the mean over markets, and then the worst market's. In the second column, the gateway
has priced none of what is reported to it, as when another replica did.
"""

import argparse

import numpy as np

from benchmarks.floors.models import pricer_from
from floorcast.auction import Auction
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate_chunks
from tests.markets.faulty_reports import Platform, faults, left_of_a_jump, moved_by


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=4)
    parser.add_argument("--seed", type=int, default=700)
    parser.add_argument("--rows", type=int, default=60_000, help="to train on")
    options = parser.parse_args()
    figures = {}
    for seed in range(options.seed, options.seed + options.markets):
        market, auction = Market(seed), list(Auction)[seed % 2]
        pricer = pricer_from(simulate_chunks(market, auction, options.rows), auction)
        for name, counted, change in measure(pricer.by_auction[auction].model, market):
            figures.setdefault(name, ([], []))[not counted].append(change)
    print(f"{'':46}{'priced here':20}priced elsewhere")
    for name, both in figures.items():
        cells = (f"{np.mean(each):+.3f} {max(each, key=abs):+.3f}" for each in both)
        print(f"{name:46}" + "".join(f"{cell:20}" for cell in cells))


def measure(model, market):
    for counted in (True, False):
        for name, fault in faults().items():
            yield name, counted, moved_by(fault, Platform(model, market, 1, counted))
        for name, batch in (("complete", 100), ("complete", 1000), ("a random fifth", 500)):
            for level in (0.6, 1.4):
                platform = Platform(model, market, 1, counted)
                left = left_of_a_jump(faults()[name], platform, level, batch=batch)
                yield f"bids x{level}, {name}, batches of {batch}", counted, left


if __name__ == "__main__":
    main()
