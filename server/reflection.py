"""gRPC's reflection service."""

from collections.abc import Collection

from grpc_reflection.v1alpha import reflection, reflection_pb2

from floorcast.server._call import Request

REFLECTION_SERVICE: str = reflection.SERVICE_NAME


class Reflection:
    def __init__(self, services: Collection[str]) -> None:
        self._servicer = reflection.ReflectionServicer(services)

    def describe(self, request: Request) -> None:
        question = reflection_pb2.ServerReflectionRequest.FromString(request.message)
        (response,) = self._servicer.ServerReflectionInfo([question], None)
        request.answer(response.SerializeToString())
