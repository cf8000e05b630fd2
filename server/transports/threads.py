"""The threads that run calls."""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Self

from floorcast.server.log import log_bug


class Threads:
    """As much of an executor as grpcio uses, without the cost of a Future for each call.

    A job that finds no idle thread gets a new one, up to `limit`, so a caller that is slow to send
    or to read holds up nobody else.
    """

    def __init__(self, limit: int) -> None:
        self._jobs: SimpleQueue[tuple[Callable[..., object], tuple[object, ...]]] = SimpleQueue()
        # Lists serve as counters, since `append` and `pop` are atomic and need no lock.
        self._idle: list[None] = []
        self._unstarted = [None] * limit

    def submit(self, job: Callable[..., object], *arguments: object) -> Self:
        self._jobs.put((job, arguments))
        try:
            self._idle.pop()
        except IndexError:
            self._add_thread()
        return self

    def add_done_callback(self, callback: object) -> None:
        """grpcio's callback only counts calls for `maximum_concurrent_rpcs`, which is not set."""

    def _add_thread(self) -> None:
        try:
            self._unstarted.pop()
            threading.Thread(target=self._work, daemon=True).start()
        except (IndexError, RuntimeError):
            pass  # At our limit or the system's, the job waits for a thread that is at work.

    def _work(self) -> None:
        take, rest = self._jobs.get, self._idle.append
        while True:
            job, arguments = take()
            try:
                job(*arguments)
            except Exception as error:
                log_bug(error)
            del job, arguments
            rest(None)
