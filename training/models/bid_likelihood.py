"""How well the model of each bidder fits its bids, and its response to random floors.

Prices are logs over the entry's floor. A `response` is [rows, entries, bands + 2]: how much wider
than each band its source is, and then the shares of near and of far bids that are kept.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from floorcast.model_store.bidders import BAND_EDGES, WITHDRAWAL_EDGES
from floorcast.training.models.network import Tensors

BANDS = np.diff(BAND_EDGES).astype(np.float32)
_, NEAR_END, FAR_END = BAND_EDGES[list(WITHDRAWAL_EDGES)].astype(np.float32)
# Two floors are compared at these prices over the higher. Neighbours see much the same bids, so
# each counts for less than a whole observation.
COMPARED = BAND_EDGES[[0, 1, 3, 5, 6, 7, 8, 9], None, None].astype(np.float32)
COMPARED_WEIGHT = 0.5
# Keeps a bid of exactly a floor at that floor, and a rare bid from counting without bound.
ROUNDING, LEAST_VARIANCE = 1e-4, 1e-3


class Bids(NamedTuple):
    """Each entry's bid with no floor. Arrays are [rows, levels, entries], or broadcast to it."""

    # The log of the entry's floor over its median bid.
    floor: tf.Tensor
    join: tf.Tensor
    scale: tf.Tensor
    skew: tf.Tensor


def likelihood(bids: Bids, response: tf.Tensor, labels: Tensors) -> tf.Tensor:
    """At each level, a bid has its density, and no bid what is left."""
    above, (extra, near, far) = labels["above"], _parts(response)
    at_floor = _beyond(bids, extra, tf.zeros((1, 1)))[0]
    # Bids pile up at the floor, so the first band counts as a whole.
    (at_bid, density), in_band = _beyond(bids, extra, tf.maximum(above, BANDS[0])), above[..., None]
    band = tf.cast((in_band >= BAND_EDGES[:-1]) & (in_band < BAND_EDGES[1:]), tf.float32)
    slope = 1 + tf.reduce_sum(band * extra / BANDS, axis=2)[:, None]
    above = above[:, None]
    density = tf.where(above < BANDS[0], (at_floor - at_bid) / BANDS[0], slope * density)
    density *= tf.where(above < NEAR_END, near, tf.where(above < FAR_END, far, 1.0))
    silent = 1 - bids.join * _still_made(at_floor, bids, response)
    return tf.nn.relu(tf.where(labels["made"][:, None], bids.join * density, silent))


def paired_score(bids: Bids, response: tf.Tensor, labels: Tensors) -> tf.Tensor:
    """A sum whose gradient is the estimating equation of the response. Its value means nothing.

    An entry might as well have drawn its `other` floor. At each price above both floors, the
    model's error in whether the bid reached it is multiplied by what the model says the draw
    changed. An error that is the same at either floor then cancels, however badly the bids fit,
    so only a true response can teach. `bids.join` includes the weight of each level.
    """
    other = labels["other"]
    prices = COMPARED + tf.nn.relu(other)

    def chances(floor: tf.Tensor) -> tf.Tensor:
        moved = bids._replace(floor=bids.floor + floor[:, None])
        beyond = _beyond(moved, _parts(response)[0], prices - floor)[0]
        return tf.reduce_sum(bids.join * _still_made(beyond, moved, response), axis=2)

    told, untold = chances(tf.zeros_like(other)), chances(other)
    reached = tf.cast(labels["made"] & (labels["above"] >= prices - ROUNDING), tf.float32)
    mean = (told + untold) / 2
    error = (reached - told) / (mean * (1 - mean) + LEAST_VARIANCE)
    return COMPARED_WEIGHT * tf.reduce_sum(tf.stop_gradient(error) * (told - untold))


def _parts(response: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    return response[..., :-2], response[:, None, :, -2], response[:, None, :, -1]


def _beyond(bids: Bids, extra: tf.Tensor, price: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The chance of a bid that lands above the price, and its density before the floor."""
    below = tf.clip_by_value((BAND_EDGES[1:] - price[..., None]) / BANDS, 0, 1)
    unlifted = price - tf.reduce_sum(extra * below, axis=-1)
    scaled = (bids.floor + tf.expand_dims(unlifted, -2)) / bids.scale
    bend = tf.sqrt(1 + tf.square(scaled))
    chance = tf.sigmoid(-scaled - bids.skew * (bend - 1))
    return chance, chance * (1 - chance) * (1 + bids.skew * scaled / bend) / bids.scale


def _still_made(beyond: tf.Tensor, bids: Bids, response: tf.Tensor) -> tf.Tensor:
    """What is left of the chance of a bid `beyond` some price, once some bids are withdrawn."""
    extra, near, far = _parts(response)
    past_near, past_far = (
        tf.minimum(beyond, _beyond(bids, extra, tf.fill((1, 1), end))[0])
        for end in (NEAR_END, FAR_END)
    )
    return near * beyond + (far - near) * past_near + (1 - far) * past_far
