"""GetOpenRtbFloors. Its parsers are slow to load, so a gateway that never needs them does not."""

import threading
from collections.abc import Callable

from floorcast.model_store.engine import TimeRemaining
from floorcast.protos.floors_pb2 import GetOpenRtbFloorsRequest, GetOpenRtbFloorsResponse
from floorcast.server.reload.reloader import Reloader

Translate = Callable[..., GetOpenRtbFloorsResponse]


class OpenRtbPricer:
    def __init__(self, reloader: Reloader) -> None:
        self._reloader = reloader
        self._loading = threading.Lock()
        self._translate: Translate | None = None
        if reloader.pricer.settings.serve.preload_openrtb:
            self._load()

    def answer(self, message: bytes, time_remaining: TimeRemaining) -> bytes:
        translate, pricer = self._translate or self._load(), self._reloader.pricer
        return translate(
            lambda native: pricer.answer(native, time_remaining),
            pricer.settings,
            GetOpenRtbFloorsRequest.FromString(message),
        ).SerializeToString()

    def _load(self) -> Translate:
        with self._loading:
            from floorcast.integrations.openrtb.floors import answer_openrtb, warm_up

            warm_up()
            self._translate = answer_openrtb
        return answer_openrtb
