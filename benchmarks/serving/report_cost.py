"""What ReportOutcomes costs beside GetFloors, for the same impressions in batches of 1,000.

Every outcome is new, is logged and flushed to disk, and is learned from. The time is what a caller
waits for messages that are already serialised.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import grpc
import numpy as np
import polars as pl

from benchmarks.commands.awkward import awkward
from benchmarks.serving.gateway import SERVICE
from floorcast.auction import Auction, settle
from floorcast.protos import floors_pb2 as pb
from floorcast.server.local import local_gateway
from floorcast.settings import Settings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate
from floorcast.training.train import train
from tests.protos.messages import add_impressions

BATCH = 1000


def timed(call, request):
    message, started = request.SerializeToString(), time.perf_counter()
    return call(message), time.perf_counter() - started


def one_round(channel, auction, log, name):
    request = pb.GetFloorsRequest(id=name, auction=auction.wire_number, risk=0.3)
    rows = log.drop("floor").with_columns(current_floor=0.5, impression_id=pl.row_index().cast(str))
    add_impressions(rows, request.impressions.add)
    answer, pricing = timed(channel.unary_unary(f"{SERVICE}/GetFloors"), request)
    floors = pb.GetFloorsResponse.FromString(answer).floors
    bids = log["true_top_bid"], log["true_second_bid"]
    _, prices = settle(auction, np.array([each.floor for each in floors]), *bids)
    report = pb.ReportOutcomesRequest(auction=request.auction)
    for impression, floor, price in zip(request.impressions, floors, prices, strict=True):
        report.outcomes.add(
            impression=impression,
            request_id=name,
            floor=floor.floor,
            sold=bool(price),
            price=price or None,
            arm=floor.arm,
            floor_probability=floor.floor_probability or None,
            explore_centre=floor.explore_centre or None,
        )
    return pricing, timed(channel.unary_unary(f"{SERVICE}/ReportOutcomes"), report)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    rounds = parser.parse_args().rounds
    for auction in Auction:
        with tempfile.TemporaryDirectory() as name:
            folder, market = Path(name), Market(7)
            train([simulate(market, auction, 40_000)], auction, folder, Settings())
            (config := folder / "floorcast.toml").write_text(f"serve.log_dir = '{folder / 'logs'}'")
            log = simulate(market, auction, rounds * BATCH, start_day=1, days=0.01)
            with (
                local_gateway(folder, config) as gateway,
                grpc.insecure_channel(gateway.address) as channel,
            ):
                for kind, rows in (("plain", log), ("awkward", awkward(log))):
                    times = [
                        one_round(channel, auction, batch, f"{kind}-{number}")
                        for number, batch in enumerate(rows.iter_slices(BATCH))
                    ]
                    pricing, reporting = map(statistics.median, zip(*times, strict=True))
                    print(
                        f"{auction} price, {kind} traffic: GetFloors {1000 * pricing:.1f} ms, "
                        f"ReportOutcomes {1000 * reporting:.1f} ms, {reporting / pricing:.1f} times"
                    )


if __name__ == "__main__":
    main()
