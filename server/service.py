"""FloorService. Handlers take and return serialised messages, which the pricer reads in place."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from time import perf_counter

import grpc
from google.protobuf.message import DecodeError

from floorcast.errors import FloorcastError, ModelError, RequestError
from floorcast.pricing.engine import TimeRemaining
from floorcast.protos import floors_pb2
from floorcast.server.admission import LARGE_CALL_BYTES, Answer, ExpiredError, Gate, OverloadError
from floorcast.server.counts import LATENCY_BOUNDS, Counts
from floorcast.server.live import Live
from floorcast.server.log import log_bug
from floorcast.server.openrtb import OpenRtbDesk
from floorcast.server.outcome_log import StorageError
from floorcast.server.outcomes import OutcomeDesk
from floorcast.server.streams import Streams
from floorcast.server.threads import Threads

SERVICE = floors_pb2.DESCRIPTOR.services_by_name["FloorService"].full_name
# Calls mostly wait while TF Serving works, and it can batch only those that reach it together.
TF_SERVING_TURNS = 32

STATUS_OF: dict[type[Exception], grpc.StatusCode] = {
    RequestError: grpc.StatusCode.INVALID_ARGUMENT,
    ModelError: grpc.StatusCode.FAILED_PRECONDITION,
    OverloadError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    ExpiredError: grpc.StatusCode.DEADLINE_EXCEEDED,
    StorageError: grpc.StatusCode.UNAVAILABLE,
}

Handler = Callable[[bytes, grpc.ServicerContext], bytes]
Refuse = Callable[[bytes, grpc.ServicerContext, grpc.StatusCode, str], bytes]


class FloorService:
    def __init__(self, live: Live, counts: Counts, state_dir: Path, threads: Threads) -> None:
        self._live, self._counts = live, counts
        serve = live.pricer.settings.serve
        self._gate = Gate(
            TF_SERVING_TURNS if serve.tf_serving else 1,
            lambda: live.pricer.settings.serve.max_backlog_ms,
        )
        self._openrtb = OpenRtbDesk(live)
        self._outcomes = OutcomeDesk(live, counts, state_dir)
        self.streams = Streams(serve.max_streams, threads, lambda: counts.add("streams_refused"))

    def handlers(self) -> "dict[str, grpc.RpcMethodHandler[bytes, bytes]]":
        live, unary = self._live, grpc.unary_unary_rpc_method_handler

        def floors(message: bytes, time_remaining: TimeRemaining) -> bytes:
            return live.pricer.answer(message, time_remaining)

        streamed = self._handler("StreamFloors", floors, _error_response, self._gate)

        def stream(requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
            return self.streams.relay(lambda one: streamed(one, context), requests, context)

        calls: list[tuple[str, Answer, Gate | None]] = [
            ("GetFloors", floors, self._gate),
            ("GetOpenRtbFloors", self._openrtb.answer, self._gate),
            ("ReportOutcomes", self._outcomes.take, None),
        ]
        return {
            "StreamFloors": grpc.stream_stream_rpc_method_handler(stream),
            **{name: unary(self._handler(name, call, _abort, gate)) for name, call, gate in calls},
        }

    def _handler(self, method: str, answer: Answer, refuse: Refuse, gate: Gate | None) -> Handler:
        latency = self._counts.latency[method]
        buckets = latency.buckets

        def handle(message: bytes, context: grpc.ServicerContext) -> bytes:
            started = perf_counter()
            try:
                if len(message) < LARGE_CALL_BYTES or gate is None:
                    response = answer(message, context.time_remaining)
                else:
                    response = gate.run(answer, message, context.time_remaining)
            except Exception as error:
                code, cause = _status(error)
            else:
                seconds = perf_counter() - started
                buckets[bisect_left(LATENCY_BOUNDS, seconds)] += 1
                latency.seconds += seconds
                return response
            self._counts.add("calls", method, code.name)
            return refuse(message, context, code, cause)

        return handle


def _status(error: Exception) -> tuple[grpc.StatusCode, str]:
    if isinstance(error, DecodeError):
        return grpc.StatusCode.INVALID_ARGUMENT, "request: is not a valid protobuf message"
    if isinstance(error, FloorcastError):
        return STATUS_OF.get(type(error), grpc.StatusCode.INVALID_ARGUMENT), str(error)
    log_bug(error)
    return grpc.StatusCode.INTERNAL, "an internal error; see the gateway's log"


def _abort(_: bytes, context: grpc.ServicerContext, code: grpc.StatusCode, cause: str) -> bytes:
    context.abort(code, cause)


def _error_response(
    message: bytes, _: grpc.ServicerContext, code: grpc.StatusCode, cause: str
) -> bytes:
    response = floors_pb2.StreamFloorsResponse(error={"code": code.value[0], "message": cause})
    with suppress(DecodeError):
        response.id = floors_pb2.StreamFloorsRequest.FromString(message).id
    return response.SerializeToString()
