import numpy as np
from numpy.typing import NDArray

LEVEL_COLUMNS: tuple[str, ...]
OVERALL_KEY: int

def v1_key(slot: NDArray[np.int64]) -> NDArray[np.int64]: ...

class Drift:
    bound: float
    half_life: float
    levels: NDArray[np.float64]
    def __init__(self, max_factor: float, half_life_seconds: float) -> None: ...
    def shift(self, publisher: int, placement: int, now: float) -> float: ...
