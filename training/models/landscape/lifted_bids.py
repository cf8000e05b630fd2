"""How often a first-price floor sells although the top bid, left alone, would have missed it.

A bid b below floor r is lifted with a chance that falls smoothly with log(r / b). It then lands on
the floor or in one of a few bands above it. This serves failure rates alone: what a floor earns is
measured, in floorcast.measurement.
"""

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from floorcast.auction import Outcomes
from floorcast.training.models.network import FAST_WEIGHT, Labels, Tensors
from floorcast.training.models.price_grid import PriceGrid

# Where each band above the floor ends, as a multiple of it.
BAND_ENDS = np.array([1.05, 1.1, 1.2, 1.35, 1.6, 2.0])
# The log odds that a bid can be lifted, its usual reach, the log of the steepness of that, and the
# logits of landing on the floor and in each band.
START = np.r_[-1.0, 0.3, 2.0, 1.0, np.zeros(len(BAND_ENDS))] / FAST_WEIGHT


def labels(grid: PriceGrid, outcomes: Outcomes) -> Labels:
    floor, price = grid.tick_up(outcomes.floor), grid.tick_down(np.nan_to_num(outcomes.price))
    ends = np.column_stack([floor - 2, floor, np.floor(floor[:, None] * BAND_ENDS)])
    inside = (ends[:, :-1] < price[:, None]) & (price[:, None] <= ends[:, 1:])
    widths = np.diff(ends).clip(1)
    widths[:, 0] = 1  # The tick below the floor's is a matter of rounding.
    bin_widths = np.diff(grid.ticks)[grid.bin_of(price)]
    return {
        "log_floor": np.log(np.maximum(floor, 0.01))[:, None].astype(np.float32),
        # The chance of the price's tick in each band, scaled as the mass of the price's bin is.
        "bands": (inside * bin_widths[:, None] / widths).astype(np.float32),
    }


def lift_chance(weights: tf.Tensor, grid: PriceGrid, log_floor: tf.Tensor) -> tf.Tensor:
    """[floors, 1 + bins]: for no bid, which stays none, and for a bid in each bin."""
    odds, reach, steepness = tf.unstack(FAST_WEIGHT * weights[:3])
    log_bids = np.log(np.r_[1e-9, (grid.ticks[1:] + grid.ticks[:-1]) / 2]).astype(np.float32)
    near = tf.sigmoid((reach + log_bids - log_floor) * tf.exp(tf.minimum(steepness, 4.0)))
    return tf.sigmoid(odds) * near * (np.arange(len(log_bids)) > 0).astype(np.float32)


def landing_chance(weights: tf.Tensor, labels: Tensors) -> tf.Tensor:
    """[rows]: that a lifted bid is the row's price."""
    return tf.reduce_sum(labels["bands"] * tf.nn.softmax(FAST_WEIGHT * weights[3:]), axis=1)


def failure_matrix(weights: tf.Tensor, grid: PriceGrid) -> NDArray[np.float32]:
    """Takes the chances of no bid and of each bin to the failure rate at each price."""
    log_floors = np.log(np.maximum(grid.ticks, 0.01))[:, None].astype(np.float32)
    failing = np.triu(1 - lift_chance(weights, grid, log_floors).numpy().T)
    failing[:, -1] = 1
    return np.asarray(failing, np.float32)
