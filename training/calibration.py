"""Makes promised failure rates match the real ones on rows that the model has not seen."""

from typing import NamedTuple

import numpy as np
import polars as pl
import tensorflow as tf
from scipy.special import logit

from floorcast.arrays import Floats
from floorcast.training.data.dataset import Dataset
from floorcast.training.logistic import fit_logistic
from floorcast.training.models.interpolation import interpolate
from floorcast.training.models.network import Network

MAX_ROWS, FEWEST_SINGLE_ROWS = 100_000, 200
# The standard deviation of a prior that centres on changing nothing.
PRIOR_SPREAD = 0.05
EDGE = 1e-6


class CalibrationMap(NamedTuple):
    """p -> sigmoid(slope * logit(p) + intercept)."""

    slope: float = 1.0
    intercept: float = 0.0

    def __call__(self, probabilities: tf.Tensor) -> tf.Tensor:
        if self == CalibrationMap():
            return probabilities
        below, above = probabilities + 1e-12, tf.nn.relu(1 - probabilities) + 1e-12
        return tf.sigmoid(self.slope * tf.math.log(below / above) + self.intercept)


def calibrate(
    network: Network, data: Dataset, rows: pl.DataFrame, slope: float | None = None
) -> CalibrationMap:
    """Fit to whether each row sold, which wins alone cannot show. A given slope is kept."""
    if not network.calibrated or data.wins_only:
        return CalibrationMap()
    # Only rows with one floor for all bidders show how often such a floor fails.
    if (single := rows.filter(~pl.col("mixed"))).height >= FEWEST_SINGLE_ROWS:
        rows = single
    rows = rows.gather_every(-(-rows.height // MAX_ROWS))
    curves = np.concatenate(
        [network.predict(network.embed(data.ids(part)))[:, 0] for part in rows.iter_slices(2048)]
    )
    place = network.grid.place(network.grid.tick_up(rows["floor"].to_numpy()))
    promised = interpolate(curves, place[:, None]).numpy()[:, 0]
    return fit_calibration(promised.astype(np.float64), ~rows["sold"].to_numpy(), slope)


def fit_calibration(
    promised: Floats, failed: np.ndarray, slope: float | None = None
) -> CalibrationMap:
    odds, bounds = logit(promised.clip(EDGE, 1 - EDGE)), ((slope or 0.3, slope or 3), (-3, 3))
    return CalibrationMap(*fit_logistic(odds, failed, CalibrationMap(), bounds, PRIOR_SPREAD))
