"""Answers requests on a thread, for work that waits on a disk."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from floorcast.server._call import Request
from floorcast.server.admission import OverloadError

# With more than this under way, the disk is not keeping up.
MOST_UNDER_WAY = 64


class OffLoopHandler:
    """One request at a time, so that they never crowd floors out of the GIL."""

    def __init__(self, respond: Callable[[bytes], bytes]) -> None:
        self._respond = respond
        self._thread = ThreadPoolExecutor(1)
        self._under_way = 0

    def handle(self, request: Request) -> None:
        if self._under_way >= MOST_UNDER_WAY:
            raise OverloadError("too many of these calls are under way")
        job = self._thread.submit(self._respond, request.message)
        self._under_way += 1
        asyncio.wrap_future(job).add_done_callback(partial(self._reply, request))

    def _reply(self, request: Request, job: asyncio.Future[bytes]) -> None:
        self._under_way -= 1
        if error := job.exception():
            request.fail(error)
        else:
            request.answer(job.result())
