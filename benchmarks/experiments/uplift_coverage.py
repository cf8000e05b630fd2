"""How often uplift's 95% intervals cover the truth, and how much traffic the adjustment saves."""

import argparse

import numpy as np
import polars as pl

from floorcast.auction import Auction, revenue
from floorcast.logs.schema import best_header_bid
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from tests.markets.experiments import assign, lose, uplift_of
from tests.markets.simulated_logs import earned, with_uneven_prices


def explained_share(rows: pl.DataFrame) -> float:
    """Of the variance of `earned`, by the means of each placement, country and device."""
    segment, own = pl.struct("placement_id", "country", "device"), pl.col("earned")
    within = ((own - own.mean().over(segment)) ** 2).sum() / (pl.len() - segment.n_unique())
    return rows.select(1 - within / own.var()).item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="of the first market")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--control", type=float, default=0.05)
    parser.add_argument("--loss", type=float, default=0, help="0 makes them A/A tests")
    parser.add_argument("--only-mobile", action="store_true", help="lose on mobile alone")
    parser.add_argument("--by-request", action="store_true", help="deal requests, as Prebid does")
    parser.add_argument("--by", action="append", default=[], help="also check these segments")
    parser.add_argument("--uneven", action="store_true", help="let segments differ more in price")
    options = parser.parse_args()

    intervals, covered, explained = [], [], []
    for seed in range(options.seed, options.seed + options.tests):
        log = simulate(Market(seed), list(Auction)[seed % 2], options.rows)
        log = with_uneven_prices(log, seed) if options.uneven else log
        if options.by_request:
            log = log.with_columns(user_id=pl.int_range(pl.len()).cast(pl.String))
        log = assign(log, seed, options.control)
        where = pl.col("device") == "mobile" if options.only_mobile else pl.lit(True)

        def truth(rows: pl.DataFrame, where: pl.Expr = where) -> float:
            return -options.loss * earned(rows.filter(where)) / earned(rows)

        losing = lose(log, options.loss, where)
        result = uplift_of(losing, by=options.by)
        rows = log.with_columns(earned=revenue(log["sold"], log["price"], best_header_bid(log)))
        explained.append(explained_share(rows))
        arm = result.arms["model"]
        money = (earned(losing) - earned(log)) / 1000
        intervals.append([(each.low, each.high) for each in (arm.revenue, arm.unadjusted)])
        segments = [
            (each.arms["model"].revenue, truth(log.filter(pl.col(each.column) == each.value)))
            for each in result.segments
        ]
        covered.append(
            [
                *(low <= truth(log) <= high for low, high in intervals[-1]),
                arm.money.low <= money <= arm.money.high,
                all(not (true < change.low or true > change.high) for change, true in segments),
            ]
        )
    adjusted, plain, in_money, all_segments = np.mean(covered, axis=0)
    widths = np.diff(np.log1p(intervals))[..., 0] / 2
    print(f"adjusted    covers {adjusted:.1%}, median half-width {np.median(widths[:, 0]):.1%}")
    print(f"unadjusted  covers {plain:.1%}, median half-width {np.median(widths[:, 1]):.1%}")
    print(f"money       covers {in_money:.1%}")
    # The traffic that a verdict needs goes with the square of the width.
    print(f"traffic saved, median {1 - np.median(widths[:, 0] / widths[:, 1]) ** 2:.0%}")
    print(f"variance that placement, country and device explain, median {np.median(explained):.0%}")
    if options.by:
        print(f"all segments cover together {all_segments:.1%}")


if __name__ == "__main__":
    main()
