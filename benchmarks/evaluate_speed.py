"""Time and peak memory of `evaluate`, beside `score`, which prices each row only once."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FLOORCAST = str(Path(sys.executable).with_name("floorcast"))


def run(*arguments: object) -> str:
    start = time.perf_counter()
    child = subprocess.Popen([FLOORCAST, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"floorcast {arguments[0]} failed")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000])
    parser.add_argument("--auction", default="second")
    parser.add_argument("--format", default="parquet")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        log, auction = f"{folder}/log.{options.format}", f"--auction={options.auction}"
        run("simulate", auction, "--rows", min(100_000, *options.rows), "--out", log)
        run("train", log, auction, "--out", folder)
        for rows in options.rows:
            run("simulate", auction, "--rows", rows, "--day=1", "--out", log)
            evaluated = run("evaluate", log, auction, "--models", folder, f"--report={log}.html")
            scored = run("score", log, auction, "--models", folder, f"--out={log}.out.parquet")
            print(f"{rows:,} rows: evaluate {evaluated}; score {scored}", flush=True)


if __name__ == "__main__":
    main()
