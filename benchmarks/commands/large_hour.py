"""Time and peak memory of the brake on one very busy hour of a gateway's outcomes.

python -m benchmarks.commands.large_hour FOLDER [--rows 36000000]

The outcomes are simulated, with ids, and one in a hundred is reported twice. They take about 550
bytes each, are kept in FOLDER, and are used again.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.commands.large_logs import FLOORCAST, POLARS, measure

ROWS_IN_A_FILE = 500_000


def write_hour(folder, rows):
    # This runs in a process of its own, since a child would inherit this one's peak memory.
    import polars as pl

    from floorcast.auction import Auction
    from floorcast.simulation.market import Market
    from floorcast.simulation.simulator import simulate
    from tests.gateway_logs import with_ids, write_outcomes, write_priced
    from tests.markets.experiments import TRUE_BIDS, assign

    log = simulate(Market(7), Auction.SECOND, ROWS_IN_A_FILE, days=1 / 24).drop(TRUE_BIDS)
    log = log.with_columns(pl.col("header_bids").cast(pl.List(pl.String)).list.join("|"))
    for number in range(rows // ROWS_IN_A_FILE):
        own = log.with_columns(pl.col("user_id") + f"-{number}")
        own = with_ids(assign(own, 0), f"3f2a9c1e-77b0-4c55-{number:04}-")
        write_outcomes(Path(folder), pl.concat([own, own.gather_every(100)]), f"{number:032x}")
        write_priced(Path(folder), own)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=36_000_000)
    parser.add_argument("--program", type=Path, default=FLOORCAST, help="another build's floorcast")
    options = parser.parse_args()
    logs = options.folder / f"hour-{options.rows}"
    if not logs.exists():
        code = f"from {__spec__.name} import write_hour; write_hour({str(logs)!r}, {options.rows})"
        subprocess.run([sys.executable, "-c", code], check=True)
    shutil.rmtree(logs / ".store", ignore_errors=True)
    with tempfile.TemporaryDirectory() as models:
        brake = options.program, "uplift", logs, "--brake", "--models", models
        parse = POLARS.replace("scan_parquet", "scan_ndjson")
        for title, command in {
            "polars parses the files": (sys.executable, "-c", parse, logs / "2*/*.jsonl"),
            "the brake, first run": brake,
            "the brake, nothing new": brake,
        }.items():
            seconds, gigabytes = measure(*command)
            print(f"{title:26}{seconds:8.1f} s{gigabytes:6.2f} GB", flush=True)


if __name__ == "__main__":
    main()
