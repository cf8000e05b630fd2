"""GetOpenRtbFloors. Its parsers are slow to load, so a gateway that never needs them does not."""

import asyncio
from typing import TYPE_CHECKING

from floorcast.server._batcher import Batcher
from floorcast.server._call import Request
from floorcast.server.admission import OverloadError

if TYPE_CHECKING:
    from floorcast.openrtb.floors import OpenRtbTranslation

MOST_WAITING = 1000


class OpenRtbHandler:
    def __init__(self, batcher: Batcher, preload: bool) -> None:
        self._batcher = batcher
        self._translate = _load() if preload else None
        self._waiting: list[Request] = []

    def handle(self, request: Request) -> None:
        if self._translate:
            self._batcher.submit(request, self._translate)
            return
        if len(self._waiting) >= MOST_WAITING:
            raise OverloadError("the OpenRTB parsers are still loading")
        if not self._waiting:
            loading = asyncio.get_running_loop().run_in_executor(None, _load)
            loading.add_done_callback(self._release)
        self._waiting.append(request)

    def _release(self, loading: asyncio.Future[type[OpenRtbTranslation]]) -> None:
        waiting, self._waiting = self._waiting, []
        for request in waiting:
            if error := loading.exception():
                request.fail(error)
            else:
                self._translate = loading.result()
                self.handle(request)


def _load() -> type[OpenRtbTranslation]:
    from floorcast.openrtb.floors import OpenRtbTranslation, warm_up

    warm_up()
    return OpenRtbTranslation
