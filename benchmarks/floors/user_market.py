"""Second-price revenue where most of what a bid is worth belongs to the individual user.

python -m benchmarks.floors.user_market

The market shares no code with floorcast's simulator. A few users come back often and most are seen
once or twice, so a log reveals only part of what the yardstick knows. There are no header bids.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from floorcast import api
from tests.markets.user_market import (
    USERS,
    UserMarket,
    best_for_each_placement,
    best_knowing_the_market,
)

TEST_ROWS = 100_000


def measure(seed, rows):
    market = UserMarket(seed)
    past, day = market.visits(rows), market.visits(TEST_ROWS)
    with tempfile.TemporaryDirectory() as name:
        log, models = Path(name, "log.parquet"), Path(name, "models")
        market.log_of(past).write_parquet(log)
        api.train(log, "second", models)
        floors = api.load(models, "second")
        answers = {
            risk: floors.price(day.impressions(), risk) for risk in (None, 0.1, 0.2, 0.3, 0.4, 0.5)
        }
    gaps = [
        1 - day.sold(each["recommended_floor"].to_numpy()).mean() - each["failure_rate"].mean()
        for each in answers.values()
    ]
    revenues = (
        day.earned(answers[None]["recommended_floor"].to_numpy()).sum(),
        best_for_each_placement(day),
        best_knowing_the_market(day),
    )
    static = day.earned(market.static_floors[day.placement]).sum()
    model, placement, yardstick = np.array(revenues) / static - 1
    times_seen = np.bincount(past.user, minlength=USERS)
    print(
        f"seed {seed}: over static floors, model {model:+.1%}, best per placement "
        f"{placement:+.1%}, knowing the market {yardstick:+.1%} ({model / yardstick:.0%} of it); "
        f"worst real minus promised failure rate {max(gaps, key=abs):+.3f}; "
        f"{np.mean(times_seen[times_seen > 0] <= 2):.0%} of logged users were seen once or twice, "
        f"and {np.mean(times_seen[day.user] <= 2):.0%} of visits are by users seen at most twice",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=7000)
    parser.add_argument("--markets", type=int, default=3)
    arguments = parser.parse_args()
    for seed in range(arguments.seed, arguments.seed + arguments.markets):
        measure(seed, arguments.rows)


if __name__ == "__main__":
    main()
