"""Answers requests on threads, for work that waits on a disk."""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from floorcast.model_store.engine import TimeRemaining
from floorcast.server._call import Request
from floorcast.server.admission import OverloadError

# Each has a thread, so none waits unseen for one.
MOST_UNDER_WAY = 128


class OffLoopHandler:
    def __init__(self, respond: Callable[[bytes, TimeRemaining], bytes]) -> None:
        self._respond = respond
        self._threads = ThreadPoolExecutor(MOST_UNDER_WAY)
        self._under_way = 0

    def handle(self, request: Request) -> None:
        if self._under_way >= MOST_UNDER_WAY:
            raise OverloadError("too many of these calls are under way")
        time_remaining = partial(_time_until, request.call.deadline)
        job = self._threads.submit(self._respond, request.message, time_remaining)
        self._under_way += 1
        asyncio.wrap_future(job).add_done_callback(partial(self._reply, request))

    def _reply(self, request: Request, job: asyncio.Future[bytes]) -> None:
        self._under_way -= 1
        if error := job.exception():
            request.fail(error)
        else:
            request.answer(job.result())


def _time_until(deadline: float) -> float | None:
    return None if deadline == math.inf else deadline - time.monotonic()
