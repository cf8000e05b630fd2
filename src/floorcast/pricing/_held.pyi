from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

LEAST_BASE_SHARE: float

def moved_floor(floor: ArrayLike, multiple: ArrayLike, level: ArrayLike) -> NDArray[np.float64]: ...
def cell_keys(hashes: NDArray[np.uint64], columns: Iterable[str]) -> NDArray[np.uint64]: ...
