"""gRPC's health service."""

from collections.abc import Collection

from grpc_health.v1 import health_pb2

from floorcast.server._call import Call, Method, Request
from floorcast.server.status import Status

HEALTH_SERVICE: str = health_pb2.DESCRIPTOR.services_by_name["Health"].full_name


class Health:
    def __init__(self, services: Collection[str]) -> None:
        self._services = {"", *services}
        self._state = "SERVING"
        # Whether each watch is of a service that exists.
        self._watches: dict[Call, bool] = {}
        self._closed = False

    def methods(self) -> dict[str, Method]:
        return {
            "Check": Method(self._check),
            "Watch": Method(self._watch, streams_responses=True, on_end=self._forget),
        }

    def stop_serving(self) -> None:
        self._state = "NOT_SERVING"
        for call, is_known in self._watches.copy().items():
            if is_known:
                call.write(_response(self._state))

    def end_watches(self) -> None:
        self._closed = True
        for call in self._watches.copy():
            call.end(Status.OK, "")

    def _knows(self, request: Request) -> bool:
        return health_pb2.HealthCheckRequest.FromString(request.message).service in self._services

    def _check(self, request: Request) -> None:
        if self._knows(request):
            request.answer(_response(self._state))
        else:
            request.refuse(Status.NOT_FOUND, "service: there is none of that name")

    def _watch(self, request: Request) -> None:
        is_known = self._watches[request.call] = self._knows(request)
        request.call.write(_response(self._state if is_known else "SERVICE_UNKNOWN"))
        if self._closed:
            request.call.end(Status.OK, "")

    def _forget(self, call: Call) -> None:
        self._watches.pop(call, None)


def _response(state: str) -> bytes:
    response: bytes = health_pb2.HealthCheckResponse(status=state).SerializeToString()
    return response
