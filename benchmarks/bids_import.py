"""Time and peak memory of `floorcast import bids` on a shuffled table, beside polars in memory.

python -m benchmarks.bids_import FOLDER [--auctions 1000000]
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

BIDDERS = 12


def make_table(path: Path, auctions: int) -> None:
    rng, rows = np.random.default_rng(0), auctions * BIDDERS
    auction, bidder = np.divmod(rng.permutation(rows), BIDDERS)
    bids = np.where(rng.random(rows) < 0.2, rng.lognormal(0, 1, rows).round(2), np.nan)
    pl.DataFrame({"auction": auction, "bidder": bidder, "bid": bids}).select(
        "bid",
        timestamp=1_767_571_200 + pl.col("auction") // 20,
        request_id=pl.format("request-{}", pl.col("auction") // 2),
        impression_id=pl.col("auction") % 2,
        placement_id=pl.format("/1234/slot-{}", pl.col("auction") % 40),
        user_id=(pl.col("auction") // 6).hash(),
        bidder=pl.format("bidder-{}", "bidder"),
        floor=rng.choice([0.25, 0.5, 1.0], rows),
    ).fill_nan(None).write_csv(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the table, which is made once")
    parser.add_argument("--auctions", type=int, default=1_000_000)
    asked = parser.parse_args()
    table = asked.folder / f"bids-{asked.auctions}.csv"
    if not table.exists():
        asked.folder.mkdir(parents=True, exist_ok=True)
        # In a process of its own, since a child starts from its parent's peak memory.
        maker = multiprocessing.get_context("spawn").Process(
            target=make_table, args=(table, asked.auctions)
        )
        maker.start()
        maker.join()

    command = [Path(sys.executable).with_name("floorcast"), "import", "bids", table]
    start = time.perf_counter()
    child = subprocess.Popen([*command, "--out", asked.folder / "log.parquet"])
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("the import failed")
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"import bids: {seconds:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1024:,.0f} MB")

    start = time.perf_counter()
    pl.read_csv(table).group_by("request_id", "impression_id").all()
    print(f"polars, only reading and grouping in memory: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
