"""gRPC's health service, made to end its streams when the gateway stops."""

from typing import Any

import grpc
from grpc_health.v1 import health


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
