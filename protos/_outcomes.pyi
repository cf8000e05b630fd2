from typing import Any, Self

from floorcast.features._hasher import Impressions

class OutcomeBatch:
    auction: int
    currency: str
    impressions: Impressions
    def __init__(self, message: bytes, max_outcomes: int, max_field_bytes: int) -> None: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> dict[str, Any]: ...
