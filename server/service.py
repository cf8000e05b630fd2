"""FloorService. Handlers take and return serialised messages, which the pricer reads in place."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from time import perf_counter

import grpc
from google.protobuf.message import DecodeError

from floorcast.errors import FloorcastError, ModelError, RequestError
from floorcast.model_store.engine import TimeRemaining
from floorcast.protos import floors_pb2
from floorcast.server.admission import (
    LARGE_CALL_BYTES,
    AdmissionControl,
    ExpiredError,
    OverloadError,
    Respond,
)
from floorcast.server.counters import LATENCY_BOUNDS, WorkerCounters
from floorcast.server.log import log_bug
from floorcast.server.openrtb import OpenRtbPricer
from floorcast.server.outcomes.outcome_log import StorageError
from floorcast.server.outcomes.recorder import OutcomeRecorder
from floorcast.server.reload.reloader import Reloader
from floorcast.server.transports.streams import Streams
from floorcast.server.transports.threads import Threads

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
    def __init__(
        self, reloader: Reloader, counters: WorkerCounters, state_dir: Path, threads: Threads
    ) -> None:
        self._reloader, self._counters = reloader, counters
        serve = reloader.pricer.settings.serve
        self._admission = AdmissionControl(
            TF_SERVING_TURNS if serve.tf_serving else 1,
            lambda: reloader.pricer.settings.serve.max_backlog_ms,
        )
        self._openrtb = OpenRtbPricer(reloader)
        self._outcomes = OutcomeRecorder(reloader, counters, state_dir)
        self.streams = Streams(serve.max_streams, threads, lambda: counters.add("streams_refused"))

    def handlers(self) -> "dict[str, grpc.RpcMethodHandler[bytes, bytes]]":
        reloader, unary = self._reloader, grpc.unary_unary_rpc_method_handler

        def floors(message: bytes, time_remaining: TimeRemaining) -> bytes:
            return reloader.pricer.answer(message, time_remaining)

        streamed = self._handler("StreamFloors", floors, _error_response, self._admission)

        def stream(requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
            return self.streams.relay(lambda one: streamed(one, context), requests, context)

        calls: list[tuple[str, Respond, AdmissionControl | None]] = [
            ("GetFloors", floors, self._admission),
            ("GetOpenRtbFloors", self._openrtb.answer, self._admission),
            ("ReportOutcomes", self._outcomes.take, None),
        ]
        return {
            "StreamFloors": grpc.stream_stream_rpc_method_handler(stream),
            **{
                name: unary(self._handler(name, call, _abort, admission))
                for name, call, admission in calls
            },
        }

    def _handler(
        self, method: str, answer: Respond, refuse: Refuse, admission: AdmissionControl | None
    ) -> Handler:
        latency = self._counters.latency[method]
        buckets = latency.buckets

        def handle(message: bytes, context: grpc.ServicerContext) -> bytes:
            started = perf_counter()
            try:
                if len(message) < LARGE_CALL_BYTES or admission is None:
                    response = answer(message, context.time_remaining)
                else:
                    response = admission.run(answer, message, context.time_remaining)
            except Exception as error:
                code, cause = _status(error)
            else:
                seconds = perf_counter() - started
                buckets[bisect_left(LATENCY_BOUNDS, seconds)] += 1
                latency.seconds += seconds
                return response
            self._counters.add("calls", method, code.name)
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
