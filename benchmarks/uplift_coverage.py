"""How often uplift's 95% intervals cover the truth, beside two textbook intervals."""

import argparse

import numpy as np
import polars as pl

from benchmarks.experiments import assign, lose, totals_of, traffic
from floorcast.auction import Auction, revenue
from floorcast.experiments.contrast import contrast
from floorcast.experiments.intervals import relative_change
from floorcast.logs.schema import best_header_bid


def normal_interval(sides: list[pl.DataFrame]) -> np.ndarray:
    """The delta method, with each row of a side as one independent draw."""
    rates, variance = [], 0.0
    for side in sides:
        earned, requests = side["revenue"].to_numpy(), side["requests"].to_numpy()
        rates.append(earned.sum() / requests.sum())
        variance += np.square(earned - rates[-1] * requests).sum() / earned.sum() ** 2
    return rates[0] / rates[1] * np.exp(np.array([-1.96, 1.96]) * np.sqrt(variance)) - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=500)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--control", type=float, default=0.05)
    parser.add_argument("--loss", type=float, default=0, help="0 makes them A/A tests")
    options = parser.parse_args()

    intervals = []
    for seed in range(options.tests):
        log = traffic(seed, options.rows, auction=list(Auction)[seed % 2])
        log = lose(assign(log, seed, options.control), options.loss)
        sides = contrast(totals_of(log), ["model"])
        change = relative_change(sides, "revenue")
        earned = revenue(log["sold"], log["price"], best_header_bid(log))
        rows = log.select("arm", revenue=earned, requests=1)
        intervals.append(
            [
                (change.low, change.high),
                normal_interval([sides.treated, sides.control]),
                normal_interval([rows.filter(arm=arm) for arm in ("model", "control")]),
            ]
        )
    names = "floorcast uplift", "normal, by user", "normal, by request"
    for name, (low, high) in zip(names, np.transpose(intervals, (1, 2, 0)), strict=True):
        covered = np.mean((low <= -options.loss) & (-options.loss <= high))
        print(f"{name:20}covers {covered:.1%}, median half-width {np.median(high - low) / 2:.1%}")


if __name__ == "__main__":
    main()
