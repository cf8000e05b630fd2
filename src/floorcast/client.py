"""A client of the gateway that never holds up an auction."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import grpc

from floorcast.protos.floors_pb2 import (
    BidderFloor,
    Floor,
    GetFloorsRequest,
    Impression,
    ReportOutcomesRequest,
    ReportOutcomesResponse,
)
from floorcast.protos.floors_pb2_grpc import FloorServiceStub
from floorcast.settings.serve import ClientSettings as Tls

__all__ = ["Answer", "FloorClient", "Tls"]

logger = logging.getLogger(__name__)

OPTIONS = (
    # Spreads calls over the replicas behind a name that has an address for each.
    ("grpc.lb_policy_name", "round_robin"),
    # By default, a gateway that had been down would not be tried for up to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # By default, a name is looked up at most every 30 s, in which all its replicas may be replaced.
    ("grpc.dns_min_time_between_resolutions_ms", 500),
    # Each client has its own connection, so that several reach several workers.
    ("grpc.use_local_subchannel_pool", 1),
)


def open_channel(address: str, settings: Tls) -> grpc.Channel:
    files = (settings.ca_file, settings.key_file, settings.cert_file)
    if not (settings.tls or any(files)):
        return grpc.insecure_channel(address, OPTIONS)
    pems = (file.read_bytes() if file else None for file in files)
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(*pems), OPTIONS)


@dataclass(frozen=True)
class Answer:
    # One for each impression, in order.
    floors: Sequence[Floor]
    model_version: str = ""
    # Why these are the client's own fallback floors, which have no reason and no arm.
    error: grpc.RpcError | None = None


class FloorClient:
    """Keeps a connection to each address that `address` resolves to. Threads may share it."""

    def __init__(
        self,
        address: str,
        *,
        timeout: float = 0.02,
        default_floor: float = 0.0,
        tls: Tls | None = None,
    ) -> None:
        self._address, self._timeout, self._default_floor = address, timeout, default_floor
        self._channel = open_channel(address, tls or Tls())
        self._stub = FloorServiceStub(self._channel)  # type: ignore[no-untyped-call]
        self._last_failure: grpc.StatusCode | None = None

    def wait_until_ready(self, timeout: float) -> bool:
        """Connect now, so that the first auction does not spend its deadline on that."""
        ready = grpc.channel_ready_future(self._channel)
        try:
            ready.result(timeout)
        except grpc.FutureTimeoutError:
            ready.cancel()
            return False
        return True

    def get_floors(self, request: GetFloorsRequest, timeout: float | None = None) -> Answer:
        """Floors within `timeout` seconds, whatever becomes of the call."""
        try:
            response = self._stub.GetFloors(request, self._timeout if timeout is None else timeout)
        except grpc.RpcError as error:
            if error.code() != self._last_failure:
                self._last_failure = error.code()
                cause = f"{error.code().name}: {error.details()}"
                logger.warning("Using fallback floors: %s: %s", self._address, cause)
            return Answer([self._fallback(each) for each in request.impressions], error=error)
        self._last_failure = None
        return Answer(response.floors, response.model_version)

    def report_outcomes(
        self, request: ReportOutcomesRequest, timeout: float = 10
    ) -> ReportOutcomesResponse:
        """Raises grpc.RpcError if the batch may not have been taken. It is safe to send again."""
        response: ReportOutcomesResponse = self._stub.ReportOutcomes(request, timeout)
        return response

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fallback(self, impression: Impression) -> Floor:
        known = impression.HasField("current_floor") and 0 <= impression.current_floor < math.inf
        limits = (impression.min_floor, *(bid.price for bid in impression.header_bids))
        floors = [impression.current_floor if known else self._default_floor]
        floors += filter(math.isfinite, limits)
        for_each = [BidderFloor(bidder=name, floor=max(floors)) for name in impression.bidders]
        return Floor(impression_id=impression.id, floor=max(floors), bidder_floors=for_each)
