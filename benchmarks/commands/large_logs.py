"""Time and peak memory of train, score and evaluate as a log grows, beside polars reading it.

python -m benchmarks.commands.large_logs FOLDER [--rows 6000000 60000000] [--auction first second]

The simulated logs are kept in FOLDER and used again. Every figure is of a whole process.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FLOORCAST = Path(sys.executable).with_name("floorcast")
POLARS = """
import sys, polars
for batch in polars.scan_parquet(sys.argv[1]).collect_batches():
    pass
"""
# Times an epoch of the loop alone, after one that compiles it.
LOOP = """
import sys, tempfile, time, pathlib, numpy
from floorcast.auction import Auction
from floorcast.progress import no_progress
from floorcast.ingest.logs import read_log
from floorcast.settings import Settings
from floorcast.training import catalogue, loop
from floorcast.training.data import build

auction, settings, rng = Auction(sys.argv[2]), Settings(), numpy.random.default_rng(0)
with tempfile.TemporaryDirectory() as scratch:
    log = read_log([pathlib.Path(sys.argv[1])], settings)
    data = build.build_dataset(log, settings.train, pathlib.Path(scratch), 0)
    spec = catalogue.model_spec("landscape", auction, settings.train)
    network = spec.network(data, auction, spec.options, rng)
    trainer = loop.Trainer(network, data, rng, no_progress)
    for _ in range(2):
        start, before = time.perf_counter(), trainer.rows_seen
        trainer.learn(data.windows(rng), "", 0)
    print((trainer.rows_seen - before) / (time.perf_counter() - start))
"""


def measure(*command: object) -> tuple[float, float]:
    """Seconds, and peak resident gigabytes. A child inherits this process's small peak."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def simulated(folder: Path, auction: str, rows: int) -> Path:
    log = folder / f"{auction}-{rows}.parquet"
    if not log.exists():
        measure(FLOORCAST, "simulate", "--auction", auction, "--rows", rows, "--out", log)
    return log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, nargs="*", default=[6_000_000, 60_000_000])
    parser.add_argument("--auction", nargs="+", default=["first", "second"])
    parser.add_argument("--only", nargs="+", choices=["score", "evaluate", "polars", "train"])
    parser.add_argument("--loop-rows", type=int, default=400_000, help="0 leaves the loop out")
    parser.add_argument("--program", type=Path, default=FLOORCAST, help="another build's floorcast")
    options = parser.parse_args()

    for auction in options.auction if options.loop_rows else ():
        log = simulated(options.folder, auction, options.loop_rows)
        speed = float(subprocess.check_output([sys.executable, "-c", LOOP, log, auction]))
        print(f"The loop at {options.loop_rows:,} {auction}-price rows: {speed:,.0f} rows/s")

    print("\n| Auction | Rows | Command | Seconds | Rows/s | Peak GB |\n" + "| --- " * 6 + "|")
    for auction in options.auction:
        for rows in options.rows:
            log = simulated(options.folder, auction, rows)
            models, given = log.with_suffix(".models"), (log, "--auction", auction)
            with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
                scored = "--risk", 0.2, "--out", Path(scratch, "scored.parquet")
                commands = {
                    "polars": (sys.executable, "-c", POLARS, log),
                    "train": (options.program, "train", *given, "--out", models),
                    "score": (options.program, "score", *given, "--models", models, *scored),
                    "evaluate": (options.program, "evaluate", *given, "--models", models, "--json"),
                }
                for name in options.only or commands:
                    seconds, peak = measure(*commands[name])
                    figures = f"{seconds:,.1f} | {rows / seconds:,.0f} | {peak:.2f}"
                    print(f"| {auction} | {rows:,} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
