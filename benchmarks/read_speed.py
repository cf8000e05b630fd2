"""Rows a second and peak memory of the log reader, beside polars reading the same file unchecked.

python -m benchmarks.read_speed LOG...
"""

import argparse
import resource
import time
from pathlib import Path

import polars as pl

from floorcast.auctions.files import format_of
from floorcast.auctions.reader import Needs, read_log
from floorcast.settings import Settings


def plain_rows(path: Path) -> int:
    if format_of(path) == "csv":
        scan = pl.scan_csv(path, try_parse_dates=True, infer_schema_length=10_000)
    else:
        scan = pl.scan_parquet(path) if format_of(path) == "parquet" else pl.scan_ndjson(path)
    return sum(map(len, scan.collect_batches()))


def checked_rows(path: Path) -> int:
    return sum(map(len, read_log([path], Settings(), needs=Needs.OUTCOMES_OR_TRUE_BIDS)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path, nargs="+")
    logs = parser.parse_args().logs
    for name, read in (("floorcast", checked_rows), ("polars", plain_rows)):
        for path in logs:
            start = time.perf_counter()
            rate = read(path) / (time.perf_counter() - start)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{name:10}{rate:12,.0f} rows/s {peak:6,.0f} MB peak so far  {path.name}")


if __name__ == "__main__":
    main()
