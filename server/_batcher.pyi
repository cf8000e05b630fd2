from collections.abc import Callable
from typing import Protocol

from floorcast.server._call import Request
from floorcast.server.reload.reloader import Reloader
from floorcast.settings import Settings

BATCH_ROWS: int

class _Translation(Protocol):
    requests: list[bytes]
    def response(self, responses: list[bytes]) -> bytes: ...

class Batcher:
    def __init__(self, reloader: Reloader, off_loop_rows: float) -> None: ...
    def submit(
        self, request: Request, translate: Callable[[bytes, Settings], _Translation] | None = None
    ) -> None: ...
    def after_turn(self, callback: Callable[[], object]) -> None: ...
