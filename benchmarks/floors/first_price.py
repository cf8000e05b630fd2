"""First-price revenue on the next simulated day, against the publisher's static floors.

python -m benchmarks.floors.first_price [--response none] [--rows 20000]
"""

import argparse

import numpy as np

from benchmarks.floors.models import pricer_from
from floorcast.auction import Auction
from floorcast.pricing.table import price_table
from floorcast.simulation.market import Market
from floorcast.simulation.responses import BidderResponse
from tests.markets.explored_logs import explored_log, static_floors
from tests.markets.yardsticks import Day

AUCTION = Auction.FIRST
RISKS = (0.1, 0.3, 0.5)


def measure(market, rows, spread):
    """The gain of the model's floors and of the best ones, and the worst gap in failure rate."""
    log = explored_log(Day.draw(market, AUCTION, rows, 0), spread=spread)
    pricer, day = pricer_from([log], AUCTION), Day.draw(market, AUCTION, 60_000, 1)
    current = static_floors(day)
    impressions, before = (
        day.traffic.impressions.with_columns(current_floor=current),
        day.earned(current).sum(),
    )
    gaps = []
    for risk in (*RISKS, None):
        answers = price_table(pricer, impressions, AUCTION, risk)
        floors = answers["recommended_floor"].to_numpy()
        gaps.append(day.failure_rate(floors) - answers["failure_rate"].mean())
    best = day.earned(day.best_multiples()).sum()
    return day.earned(floors).sum() / before - 1, best / before - 1, max(gaps, key=abs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=1000, help="the first market")
    parser.add_argument("--markets", type=int, default=10)
    parser.add_argument("--response", type=BidderResponse, default=BidderResponse.VARIED)
    options = parser.parse_args()
    results = []
    for seed in range(options.seed, options.seed + options.markets):
        # Every other log has log-normal floors, in place of nine steps.
        gain, best, gap = measure(
            Market(seed, response=options.response), options.rows, 0.6 * (seed % 2)
        )
        results.append((gain, best))
        print(
            f"market {seed}: {gain:+.2%} of {best:+.2%}; failure rate off by {gap:+.3f}",
            flush=True,
        )
    gains, best = np.transpose(results)
    print(
        f"Mean gain {gains.mean():+.2%} of {best.mean():+.2%}; share {np.mean(gains / best):.0%}; "
        f"lowest share {np.min(gains / best):.0%}; lowest gain {gains.min():+.2%}"
    )


if __name__ == "__main__":
    main()
