"""gRPC's reflection service, made to end its streams when the gateway stops."""

from collections.abc import Iterator
from typing import Any

import grpc
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection

from floorcast.server.transports.streams import Streams


class Reflection(reflection.ReflectionServicer):  # type: ignore[misc]
    def __init__(self, service: str, streams: Streams) -> None:
        super().__init__([service, health.SERVICE_NAME, reflection.SERVICE_NAME])
        self._streams = streams

    def ServerReflectionInfo(
        self, requests: Iterator[Any], context: grpc.ServicerContext
    ) -> Iterator[Any]:
        describe = super().ServerReflectionInfo
        return self._streams.relay(lambda one: next(describe([one], context)), requests, context)
