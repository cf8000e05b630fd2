import numpy as np
from numpy.typing import NDArray

from floorcast.features._hasher import Impressions

class OutcomeBatch:
    auction: int
    currency: str
    impressions: Impressions
    numbers: dict[str, NDArray[np.float64]]
    sold: NDArray[np.bool_]
    by_bidder: NDArray[np.bool_]
    lacks_centre: NDArray[np.bool_]
    keys: NDArray[np.uint64]
    def __init__(self, message: bytes, max_outcomes: int, max_field_bytes: int) -> None: ...
    def ids(self, row: int) -> list[str]: ...
    def lines(self, rows: NDArray[np.int64], opening: bytes, now: float) -> bytes: ...
