import numpy as np
import pytest
import tensorflow as tf

from floorcast.model_store.bidders import BAND_EDGES, BidderTraits
from floorcast.training.models.bid_likelihood import BANDS, Bids, likelihood, paired_score

ROWS = 60_000


def column(values):
    return tf.constant(np.reshape(values, (-1, 1)), tf.float32)


def bids_at(floor, join=0.7, scale=0.3, skew=0.2):
    return Bids(column(floor)[:, None], *(tf.fill((1, 1, 1), each) for each in (join, scale, skew)))


def test_the_chances_of_every_outcome_add_up_to_one_and_match_what_is_served():
    extra, kept = np.linspace(0.15, -0.01, len(BANDS)), [0.8, 0.9]
    step = 0.001
    above = np.r_[0, 0, np.arange(BANDS[0], 9, step) + step / 2]
    labels = {"above": column(above), "made": column(np.arange(len(above))) > 0}
    response = tf.constant([[[*extra, *kept]]], tf.float32)
    silent, pile, *rest = likelihood(bids_at([-0.2]), response, labels).numpy().ravel()
    assert silent + pile * BANDS[0] + step * sum(rest) == pytest.approx(1, abs=1e-3)

    sources = BAND_EDGES - np.r_[extra[::-1].cumsum()[::-1], 0]
    traits = BidderTraits(None, None, [0.3], [0.2], [sources], [kept], None, None)
    served = 0.7 * traits.reach(0, np.array([-0.2]), np.array([0, 0.3, 1]))[0]
    beyond = [step * np.sum(rest, where=above[2:] > price) for price in (0.3, 1)]
    assert served == pytest.approx([1 - silent, *beyond], abs=1e-3)


@pytest.mark.parametrize(("follows", "low", "high"), [(0, -3, 3), (0.2, 6, np.inf)])
def test_only_the_random_part_of_a_floor_teaches_a_lift(follows, low, high):
    """The floor's centre knows the value, and the model does not."""
    rng = np.random.default_rng(0)
    value = rng.normal(0, 0.6, ROWS)
    floor, other = value - 0.5 + rng.uniform(-0.6, 0.6, (2, ROWS))
    bid = value + np.log(rng.gamma(6, 1 / 6, ROWS)) + follows * (floor - value + 0.5)
    labels = {
        "above": column((bid - floor).clip(0)),
        "made": column(bid - floor) >= 0,
        "other": column(other - floor),
    }
    lift = tf.Variable(np.zeros((ROWS, 1, 1), np.float32))
    with tf.GradientTape() as tape:
        response = tf.concat([lift * BANDS, tf.ones((ROWS, 1, 2))], axis=2)
        score = paired_score(bids_at(floor), response, labels)
    pulls = tape.gradient(score, lift).numpy()
    assert low < pulls.sum() / np.sqrt(np.square(pulls).sum()) < high
