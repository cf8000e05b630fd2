"""Open streams of requests: how many there may be, and how they end."""

from floorcast.server._call import Call
from floorcast.server.counters import WorkerCounters
from floorcast.server.status import Status


class Streams:
    def __init__(self, limit: int, counters: WorkerCounters) -> None:
        self._limit, self._counters = limit, counters
        self._open: set[Call] = set()
        self._closed = False

    def __len__(self) -> int:
        return len(self._open)

    def add(self, call: Call) -> None:
        if self._closed:
            call.stop_receiving()
        elif len(self._open) >= self._limit:
            self._counters.add("streams_refused")
            limit = f"this worker has its limit of {self._limit} streams open"
            call.end(Status.RESOURCE_EXHAUSTED, limit)
        else:
            self._open.add(call)

    def discard(self, call: Call) -> None:
        self._open.discard(call)

    def close(self) -> None:
        """End every stream with status OK, after the answers that are under way."""
        self._closed = True
        for call in self._open.copy():
            call.stop_receiving()
