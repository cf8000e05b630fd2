import numpy as np
from numpy.typing import ArrayLike, NDArray

from floorcast.features._hasher import Impressions

EVIDENCE: np.dtype[np.void]

class Predictions:
    impressions: Impressions
    def probe(self, floors: ArrayLike) -> NDArray[np.float64]: ...
    def learn(
        self,
        floors: ArrayLike,
        facts: ArrayLike,
        prices: ArrayLike,
        below_floor: ArrayLike,
        stands_for: float,
    ) -> None: ...
