"""The audit's figures beside the truth, in simulated first-price markets with static floors."""

import argparse
from collections import Counter, defaultdict

import numpy as np
import polars as pl
from scipy import stats

from floorcast.analysis.audit.planning import EXPLORE_SHARE
from floorcast.auction import Auction
from floorcast.simulation.market import Market
from floorcast.simulation.responses import BidderResponse
from floorcast.simulation.simulator import LoggingPolicy, simulate
from floorcast.simulation.varied_bidders import Behaviour
from tests.markets.experiments import assign, audit_of, uplift_of
from tests.markets.simulated_logs import STATIC, truly_turned_away


def estimates(seeds: range, rows: int) -> None:
    for response in (BidderResponse.NONE, BidderResponse.VARIED):
        ratios, ranks, ceilings = [], [], []
        for seed in seeds:
            log = simulate(Market(seed, None, response), Auction.FIRST, rows, logging_policy=STATIC)
            found, truth = audit_of(log), dict(truly_turned_away(log).rows())
            ratios.append(found.overall.turned_away_estimate / sum(truth.values()))
            ceilings.append(found.overall.turned_away_at_most / sum(truth.values()))
            pairs = [
                (s.turned_away_estimate, truth[s.value]) for s in found.segments["placement_id"]
            ]
            ranks.append(stats.spearmanr(pairs).statistic)
        low, middle, high = np.quantile(ratios, [0, 0.5, 1])
        print(
            f"{response:8}estimate over truth {middle:.2f} ({low:.2f} to {high:.2f}), ceiling over "
            f"truth {np.median(ceilings):.1f}, placements' rank correlation {np.median(ranks):.2f}"
        )


def followers(seeds: range, rows: int) -> None:
    for floor in (None, 0.5):
        said: dict[str, Counter[str]] = defaultdict(Counter)
        policy = LoggingPolicy(0, 0, static_floor=floor, bids=True)
        for seed in seeds:
            market = Market(seed, None, BidderResponse.VARIED)
            behaviours = dict(zip(market.bidders.names, market.bidders.behaviours, strict=True))
            for each in audit_of(
                simulate(market, Auction.FIRST, rows, logging_policy=policy)
            ).bidders:
                said[Behaviour(behaviours[each.name]).name.lower()][each.follows_floor] += 1
        print("A floor for each placement" if floor is None else f"One floor of {floor}")
        for name, counts in sorted(said.items()):
            print(f"  {name:18}seems to follow it: {counts['seems to']} of {counts.total()}")


def power(seeds: range, rows: int, effect: float = 0.1) -> None:
    """Plans from one day, and runs the test on as many requests of later days."""
    wins: dict[str, list[bool]] = defaultdict(list)
    for seed in seeds:
        market = Market(seed)
        plan = audit_of(simulate(market, Auction.FIRST, rows, logging_policy=STATIC)).plan
        for wait in plan.alternatives:
            if wait.effect != effect or not wait.requests or wait.requests > 4 * rows:
                continue
            requests = round(wait.requests * (1 - EXPLORE_SHARE))
            log = simulate(market, Auction.FIRST, requests, 1, requests / rows, STATIC)
            if wait.split == "request":
                log = log.with_columns(user_id=pl.row_index().cast(pl.String))
            for salt in range(5):
                dealt = assign(log, salt, plan.control / (1 - EXPLORE_SHARE))
                gain = 1 + effect * (pl.col("arm") == "model")
                found = uplift_of(dealt.with_columns(pl.col("price", "header_bids") * gain))
                wins[wait.split].append(found.net.verdict == "wins")
    for split, each in wins.items():
        print(f"Split by {split}, the planned test found the gain in {sum(each)} of {len(each)}")


def main() -> None:
    checks = {check.__name__: check for check in (estimates, followers, power)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--only", choices=checks)
    options = parser.parse_args()
    for name in [options.only] if options.only else checks:
        checks[name](range(options.seed, options.seed + options.markets), options.rows)


if __name__ == "__main__":
    main()
