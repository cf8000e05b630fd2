"""How often and how soon the brake trips, beside stopping at the first 95% interval below zero."""

import argparse
from datetime import timedelta

import numpy as np
import polars as pl

from floorcast.analysis.uplift.contrast import contrast
from floorcast.analysis.uplift.intervals import relative_change
from floorcast.simulation.market import FIRST_DAY
from tests.markets.experiments import assign, brake_trips, lose, totals_of, traffic


def interval_is_below_zero(unit_totals: pl.DataFrame) -> bool:
    return relative_change(contrast(unit_totals, ["model"]), "revenue").high < 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--days", type=int, default=3)
    parser.add_argument("--rows-a-day", type=int, default=50_000)
    parser.add_argument("--every", type=int, default=1, help="hours between checks")
    parser.add_argument("--control", type=float, default=0.05)
    parser.add_argument("--loss", type=float, default=0, help="0 makes every alarm false")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--brake-only", action="store_true")
    options = parser.parse_args()

    rules = {"brake": brake_trips, "repeated interval": interval_is_below_zero}
    rules = {"brake": brake_trips} if options.brake_only else rules
    alarms: dict[str, list[int]] = {name: [] for name in rules}
    for seed in range(options.seed, options.seed + options.runs):
        log = traffic(seed, options.days * options.rows_a_day, options.days)
        log = lose(assign(log, seed, options.control), options.loss)
        for name, trips in rules.items():
            totals = totals_of(log, pooled=name == "brake")
            for hour in range(options.every, 24 * options.days + 1, options.every):
                if trips(totals.filter(pl.col("period") < FIRST_DAY + timedelta(hours=hour))):
                    alarms[name].append(hour)
                    break
    for name, hours in alarms.items():
        delay = f", after a median of {np.median(hours):.0f} hours" if hours else ""
        print(f"{name:20}tripped in {len(hours)} of {options.runs} runs{delay}")


if __name__ == "__main__":
    main()
