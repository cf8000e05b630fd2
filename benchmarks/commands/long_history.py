"""Time and memory of the brake and of `retrain`, with 1 day and with 30 days of logs behind them.

Each job runs once on the history. Then an hour of outcomes is added for the brake, or a day for
`retrain`, and it runs again. The logs are a gateway's, with ids and priced counts.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.commands.large_logs import measure

FLOORCAST = Path(sys.executable).with_name("floorcast")


def write_hours(folder, first, count, rows_an_hour):
    # This runs in a process of its own, since a child would inherit this one's peak memory.
    import polars as pl

    from floorcast.auction import Auction
    from floorcast.simulation.market import Market
    from floorcast.simulation.simulator import simulate
    from tests.gateway_logs import with_ids, write_outcomes, write_priced
    from tests.markets.experiments import assign

    market = Market(7)
    for hour in range(first, first + count):
        log = simulate(market, Auction.SECOND, rows_an_hour, hour, 1 / 24)
        log = log.with_columns(pl.col("timestamp") - pl.duration(hours=23 * hour))
        log = with_ids(assign(log.drop("true_top_bid", "true_second_bid"), 0), f"{hour}-")
        write_outcomes(Path(folder), log)
        write_priced(Path(folder), log)


def add_hours(*arguments):
    code = f"from benchmarks.commands.long_history import write_hours; write_hours{arguments!r}"
    subprocess.run([sys.executable, "-c", code], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows-an-hour", type=int, default=20_000)
    parser.add_argument("--days", type=int, nargs="+", default=[1, 30])
    parser.add_argument("--max-rows", type=int, default=480_000, help="that retrain trains on")
    parser.add_argument("--program", type=Path, default=FLOORCAST, help="another build's floorcast")
    options = parser.parse_args()
    print(f"{options.rows_an_hour:,} rows an hour. Seconds and peak megabytes:")
    for days in options.days:
        with tempfile.TemporaryDirectory() as name:
            logs, models, config = (Path(name, each) for each in ("logs", "models", "c.toml"))
            models.mkdir()
            config.write_text(f"retrain.max_rows = {options.max_rows}")
            shared = logs, "--models", models, "--config", config
            brake = options.program, "uplift", "--brake", *shared
            retrain = options.program, "retrain", "--auction", "second", *shared
            hours = 0
            for title, new_hours, command in (
                ("brake, first run", 24 * days, brake),
                ("retrain, first run", 0, retrain),
                ("brake, one new hour", 1, brake),
                ("retrain, one new day", 23, retrain),
            ):
                add_hours(str(logs), hours, new_hours, options.rows_an_hour)
                hours += new_hours
                seconds, gigabytes = measure(*command)
                print(f"{days:3} days, {title:22}{seconds:8.1f}{1000 * gigabytes:8.0f}", flush=True)


if __name__ == "__main__":
    main()
