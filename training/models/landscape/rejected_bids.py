"""Some platforms log the top bid of an auction that did not meet its floor."""

import numpy as np
import polars as pl
import tensorflow as tf
from numpy.typing import NDArray
from scipy.special import logit

from floorcast.auction import Outcomes
from floorcast.pricing.table import outcomes_of
from floorcast.training.models.network import FAST_WEIGHT, variable


def shows_rejected_bid(outcomes: Outcomes) -> NDArray[np.bool_]:
    return ~outcomes.sold & (outcomes.top_bid > 0) & (outcomes.top_bid < outcomes.floor)


class RejectedBids(tf.Module):
    """Learns what share of them is logged. The higher it is, the more a blank means no bid."""

    def __init__(self, sample: pl.DataFrame) -> None:
        super().__init__()
        outcomes = outcomes_of(sample)
        share = shows_rejected_bid(outcomes).sum() / max(int((~outcomes.sold).sum()), 1)
        self.odds = variable(logit(min(share, 0.95)) / FAST_WEIGHT) if share else None

    def share_logged(self) -> tf.Tensor:
        return 0.0 if self.odds is None else tf.sigmoid(FAST_WEIGHT * self.odds)
