"""A simulated ad platform that calls a real gateway for floors and reports the outcomes to it."""

import itertools
from contextlib import contextmanager

import grpc
import numpy as np
import polars as pl

from floorcast.auction import revenue
from floorcast.features.table import numbers_of, texts_of
from floorcast.protos import floors_pb2
from floorcast.protos._calls import write_impressions
from floorcast.protos.floors_pb2_grpc import FloorServiceStub
from floorcast.server.local import local_gateway
from floorcast.simulation.simulator import run_auctions


class Platform:
    def __init__(self, stub):
        self._stub, self._ids, self._rng = stub, itertools.count(), np.random.default_rng(0)

    def run(self, day, rows, batch, risk=None, current_floor=None, report=True):
        """Auction a slice of a day. Returns each row's floor, promise, arm, sale and revenue."""
        parts = [
            self._auction(
                day, slice(start, min(start + batch, rows.stop)), risk, current_floor, report
            )
            for start in range(rows.start, rows.stop, batch)
        ]
        return pl.concat(parts)

    def _auction(self, day, rows, risk, current_floor, report):
        auction, request_id = day.auction.wire_number, f"r{next(self._ids)}"
        current = np.broadcast_to(np.asarray(current_floor, float), len(day.bids))[rows]
        impressions = day.traffic.impressions[rows].with_columns(current_floor=current)
        written = b"".join(write_impressions(texts_of(impressions), numbers_of(impressions)))
        request = floors_pb2.GetFloorsRequest(id=request_id, auction=auction, risk=risk)
        request.MergeFromString(written)
        for number, impression in enumerate(request.impressions):
            impression.id = str(number)
        response = self._stub.GetFloors(request)
        floors = np.array([each.floor for each in response.floors])
        log = run_auctions(self._rng, day.market, day.auction, day.bids[rows], floors)
        if report:
            outcomes = floors_pb2.ReportOutcomesRequest(auction=auction)
            for impression, answer, price in zip(
                request.impressions, response.floors, log["price"].to_list(), strict=True
            ):
                outcomes.outcomes.add(
                    impression=impression,
                    floor=answer.floor,
                    sold=price is not None,
                    price=price,
                    request_id=request_id,
                    arm=answer.arm,
                    model_version=response.model_version,
                    floor_probability=answer.floor_probability or None,
                    explore_centre=answer.explore_centre or None,
                )
            self._stub.ReportOutcomes(outcomes)
        header_bid = day.traffic.best_header_bid[rows]
        return log.select(
            "floor",
            "sold",
            promised=np.array([each.failure_rate for each in response.floors]),
            arm=pl.Series([each.arm for each in response.floors]),
            revenue=revenue(log["sold"].to_numpy(), log["price"].to_numpy(), header_bid),
            model_version=pl.lit(response.model_version),
        )


@contextmanager
def platform_on(models, config=None):
    with (
        local_gateway(models, config) as gateway,
        grpc.insecure_channel(gateway.address) as channel,
    ):
        yield Platform(FloorServiceStub(channel))


def failure_gap(rows):
    """The real failure rate minus the promised one."""
    return 1 - rows["sold"].mean() - rows["promised"].mean()
