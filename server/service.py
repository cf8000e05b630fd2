"""Every method that a worker serves. The service knows no transport; see _call.pyx."""

import math
from contextlib import suppress
from functools import partial
from pathlib import Path

from google.protobuf.message import DecodeError

from floorcast.protos import floors_pb2
from floorcast.server._batcher import BATCH_ROWS, Batcher
from floorcast.server._call import Method
from floorcast.server.counters import WorkerCounters
from floorcast.server.health import HEALTH_SERVICE, Health
from floorcast.server.off_loop import OffLoopHandler
from floorcast.server.openrtb import OpenRtbHandler
from floorcast.server.outcomes.recorder import OutcomeRecorder
from floorcast.server.reflection import REFLECTION_SERVICE, Reflection
from floorcast.server.reload.reloader import Reloader
from floorcast.server.streams import Streams
from floorcast.settings.serve import ServeSettings

SERVICE = floors_pb2.DESCRIPTOR.services_by_name["FloorService"].full_name


class FloorService:
    """Make it and use it on the event loop."""

    def __init__(self, reloader: Reloader, counters: WorkerCounters, state_dir: Path) -> None:
        serve, calls = reloader.pricer.settings.serve, counters.calls
        self.batcher = Batcher(reloader, _off_loop_rows(serve))
        self.streams = Streams(serve.max_streams, counters)
        self.health = Health([SERVICE])
        openrtb = OpenRtbHandler(self.batcher, serve.preload_openrtb)
        self.recorder = OutcomeRecorder(reloader, counters, state_dir)
        outcomes = OffLoopHandler(self.recorder.take)
        reflection = Reflection([SERVICE, HEALTH_SERVICE, REFLECTION_SERVICE])
        stream = partial(
            Method,
            streams_requests=True,
            streams_responses=True,
            on_begin=self.streams.add,
            on_end=self.streams.discard,
        )
        # By the name of the gRPC service, and then that of the method.
        self.methods = {
            SERVICE: {
                "GetFloors": Method(self.batcher.submit, calls["GetFloors"]),
                "StreamFloors": stream(
                    self.batcher.submit, calls["StreamFloors"], error_response=_error_response
                ),
                "GetOpenRtbFloors": Method(openrtb.handle, calls["GetOpenRtbFloors"]),
                "ReportOutcomes": Method(outcomes.handle, calls["ReportOutcomes"]),
            },
            HEALTH_SERVICE: self.health.methods(),
            REFLECTION_SERVICE: {"ServerReflectionInfo": stream(reflection.describe)},
        }

    def end_streams(self) -> None:
        """End the calls that would never end by themselves, now and from now on."""
        self.streams.close()
        self.health.end_watches()


def _off_loop_rows(serve: ServeSettings) -> float:
    if serve.tf_serving:
        return 1
    return math.inf if serve.transport == "direct" else BATCH_ROWS


def _error_response(message: bytes, status: int, cause: str) -> bytes:
    response = floors_pb2.StreamFloorsResponse(error={"code": status, "message": cause})
    with suppress(DecodeError):
        response.id = floors_pb2.StreamFloorsRequest.FromString(message).id
    return response.SerializeToString()
