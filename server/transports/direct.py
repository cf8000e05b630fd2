"""The direct transport: it accepts connections, and bounds their memory and their age."""

import asyncio
import math
import random
import socket
import time
from contextlib import suppress
from dataclasses import dataclass

from floorcast.server.process.ports import listen_shared
from floorcast.server.service import FloorService
from floorcast.server.transports import KEEPALIVE_SECONDS, KEEPALIVE_TIMEOUT_SECONDS
from floorcast.server.transports._connection import Connection
from floorcast.server.transports.tls import Certificate
from floorcast.settings.serve import ServeSettings

# For unfinished requests and unread answers together: this much, or this many whole messages.
BUDGET_BYTES, BUDGET_MESSAGES = 64 * 2**20, 16
CHECK_SECONDS = 0.25
HANDSHAKE_SECONDS = 20
# How long a caller has to confirm that it was asked to leave, and then to hang up.
LEAVING_SECONDS, HANG_UP_SECONDS = 2, 1
# Connections that began together do not all end together.
AGE_JITTER = 0.1


@dataclass(slots=True)
class Schedule:
    """When things are due for a connection, on the monotonic clock."""

    ask_to_leave_at: float
    refuse_at: float = math.inf
    silent_since: float = -math.inf
    # Set while a keepalive ping is unanswered.
    drop_at: float = math.inf


class DirectTransport:
    def __init__(self, service: FloorService, serve: ServeSettings) -> None:
        self.held_bytes = 0
        self._serve, self._after_turn = serve, service.batcher.after_turn
        self._methods = {
            f"/{name}/{method_name}".encode(): method
            for name, methods in service.methods.items()
            for method_name, method in methods.items()
        }
        self._certificate = Certificate(serve.tls) if serve.tls else None
        self._budget = max(BUDGET_BYTES, BUDGET_MESSAGES * serve.max_message_bytes)
        self._loop = asyncio.get_running_loop()
        self._connections: dict[Connection, Schedule] = {}
        self._handshakes: set[asyncio.Task[None]] = set()
        self._unflushed: list[Connection] = []
        self._stopping = False

    async def start(self, address: str) -> None:
        self._listener = listen_shared(address)
        self._listener.setblocking(False)
        self._watch_listener()
        self._keep_checking()

    async def stop(self, timeout: float) -> None:
        self._stopping = True
        self._loop.remove_reader(self._listener.fileno())
        self._accept()  # Closing would reset the connections that the kernel has already made.
        self._listener.close()
        deadline = time.monotonic() + timeout
        while (self._connections or self._handshakes) and time.monotonic() < deadline:
            self.check_connections(time.monotonic())
            await asyncio.sleep(0.02)

    def add(self, connection: Connection) -> None:
        age = self._serve.max_connection_age_seconds * (1 + AGE_JITTER * random.uniform(-1, 1))
        self._connections[connection] = Schedule(time.monotonic() + age)

    def remove(self, connection: Connection) -> None:
        self._connections.pop(connection, None)

    def flush_soon(self, connection: Connection) -> None:
        if not self._unflushed:
            self._after_turn(self._flush)
        self._unflushed.append(connection)

    def keep_within_budget(self) -> None:
        """The connection that holds the most gives way, so a faulty caller harms only itself."""
        while self.held_bytes > self._budget:
            max(self._connections, key=lambda connection: connection.held_bytes).shed()

    def check_connections(self, now: float) -> None:
        """Do what has fallen due: deadlines, keepalive, and the steps of leaving."""
        for connection, schedule in self._connections.copy().items():
            connection.end_expired_calls(now)
            if connection.heard_at > schedule.silent_since:
                schedule.silent_since, schedule.drop_at = connection.heard_at, math.inf
            if now > min(schedule.drop_at, connection.closed_at + HANG_UP_SECONDS):
                connection.abort()
            elif now > schedule.silent_since + KEEPALIVE_SECONDS and schedule.drop_at == math.inf:
                schedule.drop_at = now + KEEPALIVE_TIMEOUT_SECONDS
                connection.ping()
            if now >= schedule.refuse_at:
                schedule.refuse_at = math.inf
                connection.refuse_new_calls()
            elif schedule.ask_to_leave_at < (math.inf if self._stopping else now):
                schedule.ask_to_leave_at, schedule.refuse_at = math.inf, now + LEAVING_SECONDS
                connection.ask_to_leave()

    def _keep_checking(self) -> None:
        self._loop.call_later(CHECK_SECONDS, self._keep_checking)
        self.check_connections(time.monotonic())

    def _flush(self) -> None:
        connections, self._unflushed = self._unflushed, []
        for connection in connections:
            connection.flush()
        self.keep_within_budget()

    def _watch_listener(self) -> None:
        if not self._stopping:
            self._loop.add_reader(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        for _ in range(socket.SOMAXCONN):
            try:
                accepted, _ = self._listener.accept()
            except BlockingIOError:
                return
            except OSError:  # Out of file descriptors, perhaps. Trying again at once would spin.
                self._loop.remove_reader(self._listener.fileno())
                self._loop.call_later(CHECK_SECONDS, self._watch_listener)
                return
            handshake = self._loop.create_task(self._connect(accepted))
            self._handshakes.add(handshake)
            handshake.add_done_callback(self._handshakes.discard)

    async def _connect(self, accepted: socket.socket) -> None:
        context = await asyncio.to_thread(self._certificate.context) if self._certificate else None
        with suppress(OSError):
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await self._loop.connect_accepted_socket(
                lambda: Connection(self, self._methods, self._serve.max_message_bytes),
                accepted,
                ssl=context,
                ssl_handshake_timeout=HANDSHAKE_SECONDS if context else None,
            )
