"""A floor for each bidder on the next simulated day, beside the best floors of each kind.

python -m benchmarks.floors.bidders [--market other] [--market unresponsive]

Gains are over no floor but the header bid. `other` markets are built without floorcast's simulator.
"""

import argparse
import time

import numpy as np
import polars as pl

from benchmarks.floors.models import pricer_from
from floorcast.auction import Auction
from floorcast.pricing.bidder_table import price_bidders, probe_bidders
from floorcast.pricing.table import price_table
from tests.markets.bidder_markets import MARKETS, earned, explored_log

JUDGED_ROWS = 60_000
MULTIPLES = np.r_[0, np.geomspace(0.5, 2.6, 11)]


def best_floors(day, judged):
    """What the best single floors, and the best for each bidder, earn on the `judged` draw.

    Each is a multiple of the true typical bid, chosen on another draw of the same impressions for
    each of some classes: by how the bidder's bids stand to its rivals', and to the header bid.
    """

    def thirds(values):
        return np.searchsorted(np.quantile(values, [1 / 3, 2 / 3]), values)

    def best(trials, totals, classes):
        chosen = np.argmax([np.bincount(classes, total) for total in totals], axis=0)
        return trials[chosen[classes], np.arange(len(classes))]

    header = np.searchsorted([1e-9, 0.6], day.header_bid / day.mean_top_bid)
    trials = np.round(np.outer(MULTIPLES / 2, day.mean_top_bid), 2)
    single = best(trials, [earned(day, each) for each in trials], 3 * day.placement + header)
    floors = np.zeros_like(day.median_bids)
    for bidder in 2 * list(range(len(day.names))):
        trials, totals = np.round(np.outer(MULTIPLES, day.median_bids[:, bidder]), 2), []
        for floors[:, bidder] in trials:
            totals.append(earned(day, floors))
        standing = thirds(day.median_bids[:, bidder] / day.mean_top_bid)
        floors[:, bidder] = best(trials, totals, 3 * standing + header)
    return earned(judged, single).mean(), earned(judged, floors).mean()


def measure(market, seed, rows):
    # Every other log has log-normal floors, in place of nine steps.
    log = explored_log(market.day(rows, 0), np.random.default_rng(seed), 0.7 * (seed % 2))
    started = time.process_time()
    pricer = pricer_from([log], Auction.FIRST)
    seconds = time.process_time() - started
    day, none = market.day(JUDGED_ROWS, 1), np.zeros(JUDGED_ROWS)
    impressions = day.impressions.with_columns(
        current_floor=np.maximum(day.static_floors, day.header_bid)
    )
    answers = price_bidders(pricer, impressions, day.names)
    single = price_table(pricer, impressions, Auction.FIRST)["recommended_floor"].to_numpy()
    promised, promised_static = (
        probe_bidders(pricer, impressions, day.names, floors.T).expected_revenue.mean()
        for floors in (
            np.tile(each, (len(day.names), 1))
            for each in (day.header_bid, impressions["current_floor"].to_numpy())
        )
    )
    figures = [earned(day, each).mean() for each in (answers.floors, single, day.static_floors)]
    gains = np.array([*figures, *best_floors(market.day(JUDGED_ROWS, 1, draw=1), day)])
    unsold = 1 - day.valid_bids(answers.floors).any(axis=1).mean()
    names = "each bidder", "single", "static", "best single", "best each"
    return dict(zip(names, gains / earned(day, none).mean() - 1, strict=True)) | {
        "promised": answers.expected_revenue.mean() / promised - 1,
        "over static": figures[0] / figures[2] - 1,
        "promised over static": answers.expected_revenue.mean() / promised_static - 1,
        "failure gap": unsold - answers.failure_rate.mean(),
    }, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--seed", type=int, default=6000, help="the first market")
    parser.add_argument("--markets", type=int, default=10)
    parser.add_argument("--market", choices=MARKETS, default="varied")
    options, results = parser.parse_args(), []
    for seed in range(options.seed, options.seed + options.markets):
        figures, seconds = measure(MARKETS[options.market](seed), seed, options.rows)
        results.append(figures)
        shown = "; ".join(f"{name} {value:+.2%}" for name, value in figures.items())
        print(f"market {seed}: {shown}; {seconds:.0f} CPU seconds", flush=True)
    means = pl.DataFrame(results).mean().row(0, named=True)
    print("Mean:", "; ".join(f"{name} {value:+.2%}" for name, value in means.items()))
    for promised, real in (("promised", "each bidder"), ("promised over static", "over static")):
        errors = np.abs([each[promised] - each[real] for each in results])
        print(f"{promised}: off by {errors.mean():.2%} on average, and at most {errors.max():.2%}")


if __name__ == "__main__":
    main()
