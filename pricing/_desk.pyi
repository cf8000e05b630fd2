from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from floorcast.auctions.kind import Auction
from floorcast.features._hasher import Impressions
from floorcast.features._request import Request
from floorcast.online._drift import Drift
from floorcast.pricing._tally import Tally
from floorcast.pricing.engine import TimeRemaining
from floorcast.pricing.store import Model
from floorcast.settings import Settings

ANSWER_COLUMNS: tuple[str, ...]

class Desk:
    auction: Auction
    model: Model | None
    def __init__(
        self,
        auction: Auction,
        settings: Settings,
        model: Model | None,
        *,
        paused: bool = False,
        drift: Drift | None = None,
        tally: Tally | None = None,
    ) -> None: ...
    def answer(self, request: Request, time_remaining: TimeRemaining | None = None) -> bytes: ...
    def price(
        self, impressions: Impressions, currency: str, risk: float | None, objective: int
    ) -> NDArray[np.float64]: ...
    def probe(
        self, impressions: Impressions, currency: str, floors: ArrayLike
    ) -> NDArray[np.float64]: ...
    def learn(
        self,
        impressions: Impressions,
        currency: str,
        floors: Iterable[float],
        facts: Iterable[int],
        prices: Iterable[float],
    ) -> None: ...
