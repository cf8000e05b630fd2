"""GetOpenRtbFloors. Its parsers are slow to load, so a gateway that never needs them does not."""

import threading
from collections.abc import Callable

from floorcast.pricing.engine import TimeRemaining
from floorcast.protos.floors_pb2 import GetOpenRtbFloorsRequest, GetOpenRtbFloorsResponse
from floorcast.server.live import Live

Translate = Callable[..., GetOpenRtbFloorsResponse]


class OpenRtbDesk:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._loading = threading.Lock()
        self._translate: Translate | None = None
        if live.pricer.settings.serve.preload_openrtb:
            self._load()

    def answer(self, message: bytes, time_remaining: TimeRemaining) -> bytes:
        translate, pricer = self._translate or self._load(), self._live.pricer
        return translate(
            lambda native: pricer.answer(native, time_remaining),
            pricer.settings,
            GetOpenRtbFloorsRequest.FromString(message),
        ).SerializeToString()

    def _load(self) -> Translate:
        with self._loading:
            from floorcast.integrations.openrtb import answer_openrtb, warm_up

            warm_up()
            self._translate = answer_openrtb
        return answer_openrtb
