"""Time and peak memory of `floorcast import gam` on made-up files, beside polars parsing them.

python -m benchmarks.commands.gam_import FOLDER [--rows 10000000] [--out log.parquet]
"""

import argparse
import gzip
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

from floorcast.auction import Auction
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate_chunks

SETTINGS = """[gam]
time_zone = "America/New_York"
header_orders = [77]
floor_key = "fc_floor"
arm_key = "fc_arm"
channel_key = "channel"
section_key = "section"
"""


def as_transfer(log: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Every row is one that the import keeps, which is its slowest case."""
    best = pl.col("header_bids").list.max()
    header = pl.format(";hb_pb={};hb_bidder=a;hb_pb_a={};hb_size=300x250", best, best)
    keys = pl.format("channel={};fc_arm=model;fc_floor={};section=top;pos=1", "channel", "floor")
    rows = log.select(
        Time=pl.col("timestamp").dt.to_string("%Y-%m-%d-%H:%M:%S"),
        UserId="user_id",
        KeyPart=pl.Series(np.random.default_rng().integers(2**62, size=log.height)),
        AdUnitId=pl.col("placement_id").str.replace("/1234/slot-", "217000"),
        CustomTargeting=keys + header.fill_null(""),
        RefererURL="page_url",
        DeviceCategory="device",
        OS="os",
        Browser=pl.col("browser") + " Any.Any",
        BandWidth=pl.lit("Cable"),
        Country=pl.lit("United States"),
        Region=pl.lit("New Jersey"),
        RequestedAdUnitSizes=pl.col("ad_size") + "|1x1",
        EstimatedBackfillRevenue=(pl.col("price") / 1000).round(8),
        OrderId=77,
        IsFilledRequest=False,
    )
    sold, bid = log["sold"], log["header_bids"].is_not_null()
    return {
        "NetworkBackfillImpressions": rows.filter(sold),
        "NetworkImpressions": rows.filter(~sold & bid),
        "NetworkRequests": rows.filter(~sold & ~bid),
    }


def make_files(folder: Path, rows: int) -> None:
    folder.mkdir(parents=True)
    for number, log in enumerate(simulate_chunks(Market(0), Auction.FIRST, rows)):
        for kind, table in as_transfer(log).items():
            text = table.write_csv(separator="^").encode()
            (folder / f"{kind}_1234_{number:04}.gz").write_bytes(gzip.compress(text, 3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the files, which are made once")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--out", default="log.parquet")
    asked = parser.parse_args()
    files, config = asked.folder / f"transfer-{asked.rows}", asked.folder / "floorcast.toml"
    if not files.exists():
        # In a process of its own, since a child starts from its parent's peak memory.
        maker = multiprocessing.get_context("spawn").Process(
            target=make_files, args=(files, asked.rows)
        )
        maker.start()
        maker.join()
    config.write_text(SETTINGS)

    command = [Path(sys.executable).with_name("floorcast"), "import", "gam", files]
    start = time.perf_counter()
    child = subprocess.Popen([*command, "--config", config, "--out", asked.folder / asked.out])
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("the import failed")
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"import gam: {seconds:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1024:,.0f} MB")

    start = time.perf_counter()
    for path in files.iterdir():
        pl.read_csv(path, separator="^", infer_schema=False)
    print(f"polars, only unzipping and splitting: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
