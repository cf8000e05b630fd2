"""Open streams: how many there may be, and how they end."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import TypeVar

import grpc

from floorcast.server.transports.threads import Threads

# How many answers may wait for a caller that is slow to read.
READ_AHEAD = 16
# How long closing waits for such a caller.
CLOSING_SECONDS = 0.5

Request = TypeVar("Request")
Response = TypeVar("Response")


class Streams:
    def __init__(self, limit: int, threads: Threads, on_refusal: Callable[[], None]) -> None:
        self._limit, self._threads, self._on_refusal = limit, threads, on_refusal
        self._lock = threading.Lock()
        self._closers: set[Callable[[], None]] = set()
        self._closed = False

    def __len__(self) -> int:
        return len(self._closers)

    def relay(
        self,
        answer: Callable[[Request], Response],
        requests: Iterator[Request],
        context: grpc.ServicerContext,
    ) -> Iterator[Response]:
        """Answer each request in order, until the caller finishes or `close` is called.

        A second thread reads, because nothing can interrupt the wait for a request.
        """
        responses: SimpleQueue[Response | None] = SimpleQueue()
        room: SimpleQueue[bool] = SimpleQueue()
        answering, ended = threading.Lock(), threading.Event()

        def end() -> None:
            with answering:
                ended.set()
                responses.put(None)
            room.put(False)

        def read() -> None:
            try:
                with suppress(grpc.RpcError):
                    for request in requests:
                        with answering:
                            if ended.is_set():
                                return
                            responses.put(answer(request))
                        if not room.get():
                            return
            finally:
                end()

        def forget() -> None:
            self._closers.discard(end)
            room.put(False)

        with self._lock:
            if self._closed:
                return
            if len(self._closers) >= self._limit:
                self._on_refusal()
                limit = f"this worker has its limit of {self._limit} streams open"
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, limit)
            self._closers.add(end)
        if not context.add_callback(forget):
            forget()
            return
        for _ in range(READ_AHEAD):
            room.put(True)
        self._threads.submit(read)
        while (response := responses.get()) is not None:
            yield response
            room.put(True)

    def close(self) -> None:
        """End every stream with status OK, after the answers under way. It waits for that."""
        with self._lock:
            self._closed = True
        for end in self._closers.copy():
            end()
        deadline = time.monotonic() + CLOSING_SECONDS
        while self._closers and time.monotonic() < deadline:
            time.sleep(0.005)
