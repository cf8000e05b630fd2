"""How often `evaluate`'s interval for revenue against the current floors holds the truth.

python -m benchmarks.floors.revenue_coverage [--auction second]
"""

import argparse

import numpy as np

from benchmarks.floors.models import pricer_from
from floorcast.auction import Auction
from floorcast.evaluation.floor_change import FloorChangeTally
from floorcast.pricing.batches import BATCH_ROWS
from floorcast.pricing.table import price_table
from floorcast.simulation.market import Market
from floorcast.simulation.responses import BidderResponse
from tests.markets.explored_logs import explored_log, static_floors
from tests.markets.yardsticks import Day


def runs(market, auction, rows, count):
    """For each later log: the errors and margins of the whole, and of each placement."""
    pricer = pricer_from([explored_log(Day.draw(market, auction, 60_000, 0))], auction)

    def priced(day):
        current = static_floors(day)
        impressions = day.traffic.impressions.with_columns(current_floor=current)
        return price_table(pricer, impressions, auction)["recommended_floor"].to_numpy(), current

    day = Day.draw(market, auction, 400_000, 1)
    new, old = (np.bincount(day.traffic.placement, day.earned(each)) for each in priced(day))
    truth = {f"/1234/slot-{n}": gain for n, gain in enumerate(new / old - 1)}
    for number in range(count):
        day = Day.draw(market, auction, rows, 2 + number)
        log, tally = explored_log(day, spread=0.6 * (number % 2)), FloorChangeTally(pricer, auction)
        for batch in log.iter_slices(BATCH_ROWS):
            tally.add(batch)
        found = tally.result(log, *priced(day))
        yield (
            (found.value - (new.sum() / old.sum() - 1), found.high - found.value),
            [
                (each.value - truth[each.placement], each.high - each.value)
                for each in found.placements
            ],
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--auction", type=Auction, default=Auction.FIRST)
    parser.add_argument("--rows", type=int, default=50_000, help="in each later log")
    parser.add_argument("--seed", type=int, default=2000, help="the first market")
    parser.add_argument("--markets", type=int, default=6)
    parser.add_argument("--logs", type=int, default=25, help="of each market")
    options = parser.parse_args()
    response = BidderResponse.VARIED if options.auction is Auction.FIRST else BidderResponse.NONE
    overall, placements = [], []
    for seed in range(options.seed, options.seed + options.markets):
        for whole, parts in runs(
            Market(seed, response=response), options.auction, options.rows, options.logs
        ):
            overall.append(whole)
            placements += parts
        errors, margins = np.transpose(overall[-options.logs :])
        print(
            f"market {seed}: error {errors.mean():+.2%} ± {errors.std():.2%},",
            f"margin {margins.mean():.2%}",
            flush=True,
        )
    for name, found in (("Overall", overall), ("By placement", placements)):
        errors, margins = np.transpose(found)
        print(
            f"{name}: {np.mean(abs(errors) <= margins):.1%} of {len(found)} covered;",
            f"median margin {np.median(margins):.1%}",
        )


if __name__ == "__main__":
    main()
