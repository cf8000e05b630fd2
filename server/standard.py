"""gRPC's health and reflection services, made to end their streams when the gateway stops."""

from collections.abc import Iterator
from typing import Any

import grpc
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection

from floorcast.server.streams import Streams


class Health(health.HealthServicer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._watches: set[grpc.ServicerContext] = set()

    def Watch(self, request: Any, context: grpc.ServicerContext, *rest: Any) -> Any:
        self._watches.add(context)
        if not context.add_callback(lambda: self._watches.discard(context)):
            self._watches.discard(context)
        return super().Watch(request, context, *rest)

    def end_watches(self) -> None:
        for context in self._watches.copy():
            context.cancel()


class Reflection(reflection.ReflectionServicer):  # type: ignore[misc]
    def __init__(self, service: str, streams: Streams) -> None:
        super().__init__([service, health.SERVICE_NAME, reflection.SERVICE_NAME])
        self._streams = streams

    def ServerReflectionInfo(
        self, requests: Iterator[Any], context: grpc.ServicerContext
    ) -> Iterator[Any]:
        describe = super().ServerReflectionInfo
        return self._streams.relay(lambda one: next(describe([one], context)), requests, context)
