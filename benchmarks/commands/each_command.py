"""Each command and Python API call, as a whole process, beside polars reading the same file.

The traffic is that of benchmarks/commands/awkward.py. This process stays small, because a
child's peak memory starts from its parent's.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from floorcast.server.local import local_gateway

FLOORCAST = Path(sys.executable).with_name("floorcast")
LOG = "log.csv --auction second"
PRICED = f"{LOG} --models models"
REQUESTS = "requests.jsonl --auction second"
BIDS = "bidders.parquet --auction first"
BY_BIDDER = f"{BIDS} --models by-bidder"
BASELINES = {
    "log.csv": "read_csv('log.csv')",
    "first.csv": "read_csv('first.csv')",
    "bidders.parquet": "read_parquet('bidders.parquet')",
    "bids.csv": "read_csv('bids.csv')",
    "report.csv": "read_csv('report.csv')",
    "requests.jsonl": "read_ndjson('requests.jsonl')",
    "events.jsonl": "read_ndjson('events.jsonl')",
    "transfer": "read_csv('transfer/*', separator='^')",
}
# Each job's arguments. It is set beside the baseline of the file that they name.
JOBS = {
    "train": f"train {LOG} --out models",
    "retrain": f"retrain {LOG} --models retrained",
    "compare, two models": f"compare {LOG} --model landscape --model ps",
    "simulate": "simulate --auction second --rows {rows} --out out.csv",
    "score": f"score {PRICED} --out out.csv",
    "score --server": f"score {LOG} --server {{address}} --out out.csv",
    "score, OpenRTB": f"score {REQUESTS} --models models --out out.csv",
    "score --server, OpenRTB": f"score {REQUESTS} --server {{address}} --out out.csv",
    "explain": f"explain {PRICED} --row {{rows}}",
    "evaluate": f"evaluate {PRICED}",
    "evaluate --report": f"evaluate {PRICED} --report out.html",
    "replay": f"replay {LOG}",
    "uplift": "uplift log.csv",
    "uplift --by --report": "uplift log.csv --by country --report out.html",
    "audit --report": "audit first.csv --report out.html",
    "export prebid": f"export prebid {PRICED} --out out.json",
    "train, with bids": f"train {BIDS} --out by-bidder",
    "score --bidders": f"score {BY_BIDDER} --bidders --out out.parquet",
    "evaluate, with bids": f"evaluate {BY_BIDDER}",
    "export prebid --bidders": f"export prebid {BY_BIDDER} --bidders --out out.json",
    "export gam": f"export gam {BY_BIDDER} --out rules.csv",
    "import bids": "import bids bids.csv --out out.parquet",
    "import gam-report": "import gam-report report.csv --floor 0.5 --out out.parquet",
    "import gam": "import gam transfer --config gam.toml --out out.parquet",
    "import prebid": "import prebid events.jsonl --out out.parquet",
}
API_JOBS = {"api.load and price": "api.load('models', 'second').price('log.csv')"}


def measure(folder, *command):
    """Seconds and peak megabytes."""
    started = time.perf_counter()
    child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    errors = child.stderr.read().decode()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed:\n{errors}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def time_jobs(folder, rows, names, other=None):
    """Yield each job's name, seconds, multiple of its baseline, and megabytes.

    With the `other` build's program, each command takes turns with that, whose figures follow.
    """
    subprocess.run(
        [sys.executable, "-m", "benchmarks.commands.awkward", folder, str(rows)], check=True
    )
    jobs = " ".join((JOBS | API_JOBS)[name] for name in names)
    baselines = {}
    for file, read in BASELINES.items():
        if file == "log.csv" or file in jobs:
            command = sys.executable, "-c", f"import polars; polars.{read}"
            runs = [measure(folder, *command) for _ in range(3 if rows < 100_000 else 1)]
            baselines[file], megabytes = min(runs)
            yield f"polars reads {file}", baselines[file], 1, megabytes
    for name in dict.fromkeys(["train", *["train, with bids"] * ("by-bidder" in jobs), *names]):
        others = []
        if name in API_JOBS:
            job = f"from floorcast import api; {API_JOBS[name]}"
            seconds, megabytes = measure(folder, sys.executable, "-c", job)
        elif "{address}" in (job := JOBS[name]):
            with local_gateway(folder / "models") as gateway:
                arguments = job.format(address=gateway.address).split()
                seconds, megabytes = measure(folder, FLOORCAST, *arguments)
        else:
            arguments = job.format(rows=rows).split()
            turns = 5 if other and rows < 100_000 and "train" not in name else 1
            programs = [other, FLOORCAST] if other else [FLOORCAST]
            runs = [[measure(folder, each, *arguments) for each in programs] for _ in range(turns)]
            *others, (seconds, megabytes) = map(min, zip(*runs, strict=True))
        file = next((file for file in BASELINES if file in job), "log.csv")
        yield name, seconds, seconds / baselines[file], megabytes
        for seconds, megabytes in others:
            yield "  the other build", seconds, seconds / baselines[file], megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2000, 50_000, 500_000])
    parser.add_argument("--only", nargs="+", choices=JOBS | API_JOBS, default=JOBS | API_JOBS)
    parser.add_argument("--beside", type=Path, help="another build's floorcast, to time as well")
    options = parser.parse_args()
    for rows in options.rows:
        print(f"\n{rows:,} rows")
        with tempfile.TemporaryDirectory() as folder:
            for name, seconds, ratio, megabytes in time_jobs(
                Path(folder), rows, options.only, options.beside
            ):
                print(f"  {name:30}{seconds:7.2f} s{ratio:7.1f}x{megabytes:7,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
