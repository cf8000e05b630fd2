"""How often the settled interval holds the truth, in markets whose bidders adapt.

Each run holds random multiples of the static floors for five weeks, in all but the held-out cells.
"""

import argparse

import numpy as np

from floorcast.analysis.settled.verdict import settled_verdicts
from floorcast.auction import Auction
from tests.markets.adaptive_market import MIXES, AdaptiveMarket
from tests.markets.held_out_runs import run_with_cells_held_out
from tests.stores import store_of


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2000)
    parser.add_argument("--runs", type=int, default=60)
    options, results = parser.parse_args(), []
    for seed in range(options.seed, options.seed + options.runs):
        rng, mix = np.random.default_rng(seed), list(MIXES)[seed % len(MIXES)]
        cells, by_bidder = (12, 120)[seed % 2], seed % 3 > 0
        market = AdaptiveMarket(seed, mix, cells, auctions=20_000)
        by_kind = {kind: rng.uniform(0.2, 1.9) for kind in sorted(set(market.kinds))}
        multiples = np.array(
            [by_kind[each if by_bidder else market.kinds[0]] for each in market.kinds]
        )
        log, truth = run_with_cells_held_out(market, multiples, 35, by_bidder)
        with store_of(log) as store:
            found = settled_verdicts(store)[Auction.FIRST].figures
        uplift = found.revenue
        results.append((truth, uplift.low, uplift.high, found.verdict == "wins"))
        print(
            mix,
            cells,
            by_bidder,
            np.round([truth, uplift.value, uplift.low, uplift.high], 3),
            flush=True,
        )
    truth, low, high, wins = np.array(results).T
    print(f"Held the truth in {np.sum((low < truth) & (truth < high))} of {len(truth)} runs.")
    print(f"Said wins in {wins[truth < 0].sum():.0f} of {np.sum(truth < 0)} that lose.")
    print(
        f"Said wins in {wins[truth > 0.02].sum():.0f} of {np.sum(truth > 0.02)} that gain over 2%."
    )
    print(f"The median margin is {np.median(high - low) / 2:.1%}.")


if __name__ == "__main__":
    main()
