"""Reads curves between the prices of the grid, as the policy does."""

import tensorflow as tf


def neighbours(place: tf.Tensor, prices: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The grid price at or below each place, and the share of the way to the next one."""
    below = tf.minimum(tf.floor(place), prices - 2)
    return tf.cast(below, tf.int32), place - below


def interpolate(curve: tf.Tensor, place: tf.Tensor) -> tf.Tensor:
    """Each row's curve, [rows, prices], at each of its places, [rows, places]."""
    below, share = neighbours(place, curve.shape[1])
    low, high = (tf.gather(curve, index, batch_dims=1) for index in (below, below + 1))
    return low + share * (high - low)
