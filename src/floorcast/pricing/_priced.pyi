import numpy as np
from numpy.typing import NDArray

class PricedCounts:
    total: int
    latest: float
    def take(self) -> list[tuple[int, str | None, NDArray[np.float64]]]: ...
