"""Each RPC and `Floors.price`, with every model that can be served, one call at a time.

An RPC's time is what a Python caller waits, and is set beside sending the same bytes to an empty
grpcio server. `Floors.price` is set beside polars making a frame of the same dicts. The traffic is
that of benchmarks/commands/awkward.py, and outcomes are logged to disk.
"""

import argparse
import queue
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import grpc
import msgspec
import polars as pl

from benchmarks.commands.awkward import as_bid_requests, awkward
from benchmarks.serving.gateway import SCRIPTS, SERVICE, free_port
from floorcast import api
from floorcast.auction import Auction
from floorcast.protos import floors_pb2 as pb
from floorcast.server.local import local_gateway
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from floorcast.training.catalogue import FLOORS_ONLY, NETWORKS
from floorcast.training.train import train
from tests.protos.messages import add_impressions

SIZES = (1, 100, 1000)
SECONDS = 0.4
RISK = 0.3


def messages(log, auction):
    """Each RPC's request for the rows of a log. With no ids, no outcome is a retry."""
    floors = pb.GetFloorsRequest(id="r", auction=auction.wire_number, risk=RISK)
    add_impressions(log.drop("floor").with_columns(current_floor=0.5), floors.impressions.add)
    outcomes = pb.ReportOutcomesRequest(auction=floors.auction)
    for impression, row in zip(floors.impressions, log.to_dicts(), strict=True):
        shown = {name: row[name] for name in ("floor", "sold", "price", "arm")}
        outcomes.outcomes.add(impression=impression, **shown)
    visits = as_bid_requests(log).to_dicts()
    bid_request = msgspec.json.encode(visits[0] | {"imp": [each["imp"][0] for each in visits]})
    openrtb = pb.GetOpenRtbFloorsRequest(bid_request=bid_request, auction=floors.auction, risk=RISK)
    requests = floors, floors, openrtb, outcomes
    names = "GetFloors", "StreamFloors", "GetOpenRtbFloors", "ReportOutcomes"
    return {name: each.SerializeToString() for name, each in zip(names, requests, strict=True)}


def median_seconds(*calls):
    """The calls take turns, so that they share the machine's moods."""
    times, until = [[] for _ in calls], time.perf_counter() + SECONDS
    while len(times[0]) < 9 or time.perf_counter() < until:
        for call, own in zip(calls, times, strict=True):
            started = time.perf_counter()
            call()
            own.append(time.perf_counter() - started)
    return [statistics.median(own) for own in times]


@contextmanager
def caller(address, method):
    with grpc.insecure_channel(address) as channel:
        if method != "StreamFloors":
            yield partial(channel.unary_unary(f"{SERVICE}/{method}"), wait_for_ready=True)
            return
        requests = queue.SimpleQueue()
        responses = channel.stream_stream(f"{SERVICE}/{method}")(iter(requests.get, None))
        yield lambda message: requests.put(message) or next(responses)
        requests.put(None)


def time_model(folder, auction, model, empty):
    """Yield each call's name and, for each size, its seconds and its baseline's."""
    log = awkward(simulate(Market(7), auction, 20_000))
    train([log], auction, folder, Settings(), f"{model}:max_epochs=1")
    later = awkward(simulate(Market(7), auction, max(SIZES), start_day=1))
    later = later.with_columns(user_id="later-" + pl.col("user_id"))
    requests = [messages(later.head(size), auction) for size in SIZES]
    config = folder / "floorcast.toml"
    config.write_text(f"serve.log_dir = '{folder / 'outcomes'}'")
    with local_gateway(folder, config) as gateway:
        for method in requests[0]:
            plain = method if method == "StreamFloors" else "GetFloors"
            with caller(gateway.address, method) as ours, caller(empty, plain) as theirs:
                sent = (each[method] for each in requests)
                yield method, [median_seconds(partial(ours, m), partial(theirs, m)) for m in sent]
    price = partial(api.load(folder, auction).price, risk=RISK)
    batches = (later.head(size).to_dicts() for size in SIZES)
    yield (
        "Floors.price",
        [median_seconds(partial(price, b), partial(pl.DataFrame, b)) for b in batches],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs="+", help="by default, all")
    wanted, port = parser.parse_args().model, free_port()
    print("Milliseconds a call, and as a multiple of the baseline, for these impressions:", *SIZES)
    with subprocess.Popen([sys.executable, SCRIPTS / "empty.py", str(port)]) as empty:
        try:
            for auction in Auction:
                for model in NETWORKS[auction]:
                    if model not in FLOORS_ONLY and model in (wanted or [model]):
                        print(f"\n{model}, {auction} price")
                        show(auction, model, f"127.0.0.1:{port}")
        finally:
            empty.terminate()


def show(auction, model, empty):
    with tempfile.TemporaryDirectory() as folder:
        for name, times in time_model(Path(folder), auction, model, empty):
            cells = (f"{1000 * ours:9.2f}{ours / plain:7.1f}x" for ours, plain in times)
            print(f"  {name:18}", *cells, flush=True)


if __name__ == "__main__":
    main()
