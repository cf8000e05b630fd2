"""The same service through grpc.aio: slower, but gRPC's own implementation."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import partial

import grpc

from floorcast.errors import FloorcastError
from floorcast.server._call import Call, Method
from floorcast.server.service import FloorService
from floorcast.server.status import Status
from floorcast.server.transports import KEEPALIVE_SECONDS, KEEPALIVE_TIMEOUT_SECONDS
from floorcast.server.transports.tls import Certificate
from floorcast.settings.serve import ServeSettings

Context = grpc.aio.ServicerContext[bytes, bytes]

# How many answers of a stream may wait for a caller that is slow to read.
UNSENT_ANSWERS = 16
# How long stopping waits for the streams that have ended to send their statuses.
CLOSING_SECONDS = 0.5
# Beyond this many calls that it has yet to hand over, gRPC cancels new ones.
PENDING_CALLS = 8192


class GrpcioCall(Call):
    def __init__(self) -> None:
        # Responses, and last the status.
        self.outbox: asyncio.Queue[bytes | tuple[int, str]] = asyncio.Queue()

    def write(self, response: bytes) -> None:
        self.outbox.put_nowait(response)

    def write_status(self, status: int, cause: str) -> None:
        self.outbox.put_nowait((status, cause))

    async def next_response(self, context: Context) -> bytes | None:
        """None once the call has ended well. Any other end raises."""
        item = await self.outbox.get()
        if isinstance(item, bytes):
            return item
        status, cause = item
        if status != Status.OK:
            await context.abort(grpc.StatusCode[Status(status).name], cause)
        return None


class GrpcioTransport:
    def __init__(self, service: FloorService, serve: ServeSettings) -> None:
        self._credentials = serve.tls and _credentials(Certificate(serve.tls))
        self._server = grpc.aio.server(options=_options(serve))
        self._streams = 0
        self._server.add_generic_rpc_handlers(
            [
                grpc.method_handlers_generic_handler(
                    name, {key: self._handler(method) for key, method in methods.items()}
                )
                for name, methods in service.methods.items()
            ]
        )

    async def start(self, address: str) -> None:
        try:
            if self._credentials:
                self._server.add_secure_port(address, self._credentials)
            else:
                self._server.add_insecure_port(address)
        except RuntimeError:
            raise FloorcastError(f"cannot listen on {address}") from None
        await self._server.start()

    async def stop(self, timeout: float) -> None:
        # Stopping pings each caller before it hangs up. A status that was sent before that ping has
        # been read by then, where a later one could be lost to a caller that is still sending.
        deadline = time.monotonic() + CLOSING_SECONDS
        while self._streams and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
        await asyncio.sleep(0.005)
        await self._server.stop(timeout)

    def _handler(self, method: Method) -> grpc.RpcMethodHandler[bytes, bytes]:
        if method.streams_requests:
            return grpc.stream_stream_rpc_method_handler(partial(self._stream, method))
        if method.streams_responses:
            return grpc.unary_stream_rpc_method_handler(partial(self._watch, method))
        return grpc.unary_unary_rpc_method_handler(partial(_unary, method))

    async def _watch(self, method: Method, message: bytes, context: Context) -> None:
        with _begun(method, context) as call:
            call.receive(message)
            await self._send_responses(call, context, asyncio.Event())

    async def _stream(
        self, method: Method, messages: AsyncIterator[bytes], context: Context
    ) -> None:
        with _begun(method, context) as call:
            sent = asyncio.Event()
            reading = asyncio.create_task(_receive_requests(call, messages, sent))
            try:
                await self._send_responses(call, context, sent)
            finally:
                reading.cancel()

    async def _send_responses(
        self, call: GrpcioCall, context: Context, sent: asyncio.Event
    ) -> None:
        self._streams += 1
        try:
            while (response := await call.next_response(context)) is not None:
                await context.write(response)
                sent.set()
        finally:
            self._streams -= 1


@contextmanager
def _begun(method: Method, context: Context) -> Iterator[GrpcioCall]:
    call, remaining = GrpcioCall(), context.time_remaining()
    call.begin(method, math.inf if remaining is None else time.monotonic() + remaining)
    try:
        yield call
    finally:
        call.forget()


async def _unary(method: Method, message: bytes, context: Context) -> bytes | None:
    with _begun(method, context) as call:
        call.receive(message)
        return await call.next_response(context)


async def _receive_requests(
    call: GrpcioCall, messages: AsyncIterator[bytes], sent: asyncio.Event
) -> None:
    try:
        async for message in messages:
            if not call.receiving:
                return
            call.receive(message)
            while not call.has_room() or call.outbox.qsize() >= UNSENT_ANSWERS:
                sent.clear()
                await sent.wait()
    finally:
        call.stop_receiving()


def _options(serve: ServeSettings) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", 1),
        ("grpc.enable_channelz", 0),
        ("grpc.max_receive_message_length", serve.max_message_bytes),
        ("grpc.max_connection_age_ms", round(1000 * serve.max_connection_age_seconds)),
        ("grpc.server.max_pending_requests", PENDING_CALLS),
        ("grpc.server.max_pending_requests_hard_limit", PENDING_CALLS + 1),
        ("grpc.keepalive_time_ms", 1000 * KEEPALIVE_SECONDS),
        ("grpc.keepalive_timeout_ms", 1000 * KEEPALIVE_TIMEOUT_SECONDS),
        # Callers may ping too.
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ]


def _credentials(certificate: Certificate) -> grpc.ServerCredentials:
    def configuration() -> grpc.ServerCertificateConfiguration:
        key, chain, authorities = certificate.pems
        return grpc.ssl_server_certificate_configuration([(key, chain)], authorities)

    return grpc.dynamic_ssl_server_credentials(
        configuration(),
        lambda: configuration() if certificate.renew() else None,  # type: ignore[arg-type,return-value]
        require_client_authentication=certificate.pems[2] is not None,
    )
