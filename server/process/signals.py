"""Waiting for the signal to stop."""

import signal
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

WAKE_SECONDS = 0.1


def put_stop_signals_on(queue: SimpleQueue[Any]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: queue.put(number))


def next_on[Item](queue: SimpleQueue[Item]) -> Item:
    """Wakes often: a signal that reaches another thread is handled only when this one runs."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=WAKE_SECONDS)
