import numpy as np
from numpy.typing import NDArray

from floorcast.features._hasher import Impressions
from floorcast.features._request import Request
from floorcast.online._drift import Drift
from floorcast.pricing._appraisal import Appraisal
from floorcast.pricing._tally import Tally
from floorcast.pricing.engine import TimeRemaining
from floorcast.pricing.store import Model
from floorcast.settings import Settings

ANSWER_COLUMNS: tuple[str, ...]
LIMIT_COLUMNS: tuple[str, ...]

class Desk:
    model: Model | None
    def __init__(
        self,
        settings: Settings,
        model: Model | None,
        *,
        paused: bool = False,
        drift: Drift | None = None,
        tally: Tally | None = None,
    ) -> None: ...
    def answer(self, request: Request, time_remaining: TimeRemaining | None = None) -> bytes: ...
    def appraise(self, impressions: Impressions, currency: str) -> Appraisal: ...
    def price(
        self, appraisal: Appraisal, risk: float | None, objective: int
    ) -> NDArray[np.float64]: ...
    def limits(self, impressions: Impressions) -> NDArray[np.float64]: ...
