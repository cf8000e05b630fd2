from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

class Vocabulary:
    columns: tuple[str, ...]
    keys: NDArray[np.uint64]
    def __init__(self, columns: Sequence[str], keys: ArrayLike) -> None: ...
    def __len__(self) -> int: ...
    def encode(self, hashes: NDArray[np.uint64]) -> NDArray[np.int32]: ...
