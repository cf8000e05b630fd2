"""Refuses the large calls that a worker could not answer in good time."""

import threading
import time
from collections.abc import Callable

from floorcast.errors import FloorcastError
from floorcast.model_store.engine import TimeRemaining

# To refuse a smaller call costs nearly as much as to answer it, so it goes straight through.
LARGE_CALL_BYTES = 4096
# The weight of the latest call in the average cost.
SMOOTHING = 0.05

Respond = Callable[[bytes, TimeRemaining], bytes]


class OverloadError(FloorcastError):
    """The caller should try again later, or elsewhere."""


class ExpiredError(FloorcastError):
    """The caller has stopped waiting."""


class AdmissionControl:
    """Lets `turns` calls run at once, while a bounded backlog waits."""

    def __init__(self, turns: int, max_backlog_ms: Callable[[], float]) -> None:
        self._turns = threading.Semaphore(turns)
        self._max_backlog_ms = max_backlog_ms
        self._admitted = 0
        self._counting = threading.Lock()
        # CPU time, so that one stall of the machine does not look like a lasting overload.
        self._ms_a_call = 1.0

    def run(self, answer: Respond, message: bytes, time_remaining: TimeRemaining) -> bytes:
        with self._counting:
            if self._admitted * self._ms_a_call > self._max_backlog_ms():
                raise OverloadError("the gateway is overloaded")
            self._admitted += 1
        try:
            with self._turns:
                remaining = time_remaining()
                if remaining is not None and remaining <= 0:
                    raise ExpiredError("the deadline passed while the call waited")
                started = time.thread_time()
                response = answer(message, time_remaining)
                spent_ms = 1000 * (time.thread_time() - started)
                self._ms_a_call += SMOOTHING * (spent_ms - self._ms_a_call)
                return response
        finally:
            with self._counting:
                self._admitted -= 1
