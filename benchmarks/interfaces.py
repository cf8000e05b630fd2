"""Each command and API call on tiny, usual and ten-times logs, beside polars reading the file.

The simulated logs are made awkward: long URLs, non-ASCII text, every user new, many header bids.
The second table times the gateway's handler on such impressions, for each model that it serves.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import polars as pl

from benchmarks.models import pricer_from
from floorcast import api
from floorcast.auctions.kind import Auction
from floorcast.auctions.market import Market
from floorcast.auctions.simulator import simulate
from floorcast.auctions.writer import write_table
from floorcast.features.messages import add_impressions
from floorcast.protos.floors_pb2 import GetFloorsRequest
from floorcast.server.local import local_gateway

FLOORCAST = Path(sys.executable).with_name("floorcast")
SERVED = {
    Auction.FIRST: ["landscape", "qd-cox"],
    Auction.SECOND: ["landscape", "ps", "ps-f", "ps-nhb"],
}


def awkward(log):
    row = pl.int_range(pl.len())
    return log.with_columns(
        user_id=pl.format("név-{}", row),
        page_url=pl.col("page_url") + "/новости" * 10 + "?utm=" + "x" * 200,
        section=pl.col("channel") + " 経済",
        header_bids=pl.concat_list(["header_bids"] * 6),
        arm=pl.when(row % 10 == 0).then(pl.lit("control")).otherwise(pl.lit("model")),
        top_bid="true_top_bid",
    )


def seconds(*command):
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - started


def time_commands(rows, folder):
    log, models, out = folder / f"{rows}.csv", folder / str(rows), folder / "out.csv"
    write_table([awkward(simulate(Market(7), Auction.SECOND, rows))], log)
    second, served = (log, "--auction", "second"), ("--models", models)
    times = {
        "polars reads it": seconds(
            sys.executable, "-c", f"import polars; polars.read_csv('{log}')"
        ),
        "simulate": seconds(FLOORCAST, "simulate", *second[1:], "--rows", rows, "--out", out),
        "train": seconds(FLOORCAST, "train", *second, "--out", models),
        "score": seconds(FLOORCAST, "score", *second, *served, "--out", out),
        "explain": seconds(FLOORCAST, "explain", *second, *served),
        "evaluate": seconds(FLOORCAST, "evaluate", *second, *served),
        "replay": seconds(FLOORCAST, "replay", *second),
        "uplift": seconds(FLOORCAST, "uplift", log),
        "export prebid": seconds(
            FLOORCAST, "export", "prebid", *second, *served, "--out", folder / "f.json"
        ),
    }
    with local_gateway(models) as gateway:
        times["score --server"] = seconds(
            FLOORCAST, "score", *second, "--server", gateway.address, "--out", out
        )
    times["api: load and price"] = timeit.timeit(
        lambda: api.load(models, "second").price(log), number=1
    )
    return times


def time_handlers():
    print("\nMicroseconds an impression in the handler: 1 and 100 a call, plain and then awkward")
    for auction, names in SERVED.items():
        log = simulate(Market(7), auction, 20_000)
        messages = []
        for rows, count in ((log, 1), (log, 100), (awkward(log), 1), (awkward(log), 100)):
            request = GetFloorsRequest(id="r", auction=auction.wire_number, risk=0.3)
            add_impressions(rows.head(count), request.impressions.add)
            messages.append((request.SerializeToString(), count))
        for name in names:
            answer = pricer_from([log], auction, f"{name}:max_epochs=1").answer
            costs = (
                min(timeit.repeat(lambda f=answer, m=message: f(m), number=200)) / 200 / count
                for message, count in messages
            )
            print(
                f"{auction + ' ' + name:20}", *(f"{1e6 * cost:7.1f}" for cost in costs), flush=True
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--no-handlers", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        columns = [time_commands(rows, Path(folder)) for rows in options.rows]
    print("Seconds, and as a multiple of the first line, for these rows:", *options.rows)
    for name in columns[0] if columns else ():
        cells = (
            f"{each[name]:7.2f} {each[name] / each['polars reads it']:5.1f}x" for each in columns
        )
        print(f"{name:20}", *cells, flush=True)
    if not options.no_handlers:
        time_handlers()


if __name__ == "__main__":
    main()
