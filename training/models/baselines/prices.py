"""How the baselines read a log's prices and finish their curves."""

import numpy as np
import polars as pl
import tensorflow as tf
from numpy.typing import NDArray

from floorcast.arrays import Floats
from floorcast.errors import ModelError
from floorcast.training.data.dataset import Dataset
from floorcast.training.models.network import Network


def softplus(value: tf.Tensor) -> tf.Tensor:
    """LiteRT's own overflows."""
    return (value + tf.abs(value)) / 2 + tf.math.log(1 + tf.exp(-tf.abs(value)))


def closed(curve: tf.Tensor) -> tf.Tensor:
    """[rows, 1, prices] from [rows, prices], with the tail put in the last bin."""
    return tf.maximum(curve, np.eye(curve.shape[1], dtype=np.float32)[-1])[:, None, :]


def censoring_prices(rows: pl.DataFrame) -> Floats:
    """The price of each sale, and the floor of each unsold row."""
    return rows["price"].fill_null(rows["floor"]).to_numpy()


def require_unsold_rows(data: Dataset) -> None:
    if data.wins_only:
        raise ModelError(
            "the model learns failures from unsold rows, and the log has almost none; "
            "train the landscape model, which can read a log of wins alone"
        )


def log_price(network: Network, prices: Floats) -> NDArray[np.float32]:
    """Relative to the median bid. Zero counts as a tenth of a tick."""
    least = 0.1 / network.grid.ticks_per_unit
    return np.asarray(np.log(np.maximum(prices, least)) - network.median_log_bid, np.float32)
