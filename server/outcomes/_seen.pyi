import numpy as np
from numpy.typing import NDArray

def new_rows(
    buckets: NDArray[np.uint64], keys: NDArray[np.uint64], sold: NDArray[np.bool_]
) -> NDArray[np.int64]: ...
def remember(
    buckets: NDArray[np.uint64], keys: NDArray[np.uint64], sold: NDArray[np.bool_]
) -> None: ...
