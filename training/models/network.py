"""What every model is: a function from embeddings to a loss, and to curves."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
import tensorflow as tf
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, NonNegativeFloat, PositiveInt

from floorcast.arrays import Floats
from floorcast.auction import Auction, BidFact, facts_from_price
from floorcast.model_store.manifest import Curve
from floorcast.pricing.table import outcomes_of
from floorcast.settings.section import Positive, Section, Share
from floorcast.training.data.dataset import Dataset
from floorcast.training.models.price_grid import choose_grid

Labels = dict[str, NDArray[Any]]
Tensors = dict[str, tf.Tensor]

# A price is supported if this many rows of the sample, or this share of it, lie beyond it.
SUPPORT_ROWS, SUPPORT_SHARE = 20, 0.001
# Whether a floor sold says much less than a bid does, so a high floor takes more rows.
HIGH_FLOOR_ROWS = 400
# A weight that is stored divided by this moves that much faster, to settle in few steps.
FAST_WEIGHT = 5.0


class Hyperparameters(Section):
    """Those that all models have. A model's subclass adds its own and changes defaults."""

    prices: int = Field(default=96, ge=24, le=256)
    """The number of prices in the grid."""
    embedding_width: int = Field(default=16, ge=1, le=512)
    """The size of each value's embedding."""
    hidden_layers: tuple[PositiveInt, ...] = (64, 64)
    """The widths of the hidden layers, in models that have any. They come after any towers."""
    batch_size: PositiveInt | None = None
    """Rows in each step. Unless it is set, it is 64 to 2,048, by the log's size."""
    max_epochs: PositiveInt | None = None
    """The most passes over the log. Unless it is set, it is as many as make 6 million rows, from 1
    to 60."""
    patience: PositiveInt = 2
    """Training stops after this many passes with no gain on the held-out rows."""
    optimizer: Literal["adaptive", "sgd"] = "adaptive"
    """`"adaptive"` is Adam, with row-wise Adagrad for the embeddings."""
    learning_rate: Positive = 0.003
    """The learning rate of the layers, and under `"sgd"` of the embeddings too."""
    embedding_learning_rate: Positive = 0.1
    """The learning rate of the embeddings under `"adaptive"`."""
    embedding_l2: NonNegativeFloat = 200.0
    """The precision of the Gaussian prior on each embedding."""
    shift_l2: NonNegativeFloat = 10.0
    """The same for an embedding's last entry, which shifts the price."""
    field_dropout: Share = 0.04
    """The share of values that training replaces by their field's rare token. This teaches the
    model to price new users."""


class Network(tf.Module):
    """`embedded` is [rows, columns, embedding_width + 1]. The last entry of each is a scalar."""

    Options: ClassVar[type[Hyperparameters]] = Hyperparameters
    curves: tuple[Curve, ...] = (Curve.TOP,)
    supports_revenue = False
    # Whether the curves are adjusted on the held-out rows.
    calibrated = False

    def __init__(
        self, data: Dataset, auction: Auction, options: Any, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.auction, self.options = auction, options
        self.columns = len(data.vocabulary.columns)
        bids, floors = seen_bids(auction, data.sample), data.sample["floor"].to_numpy()
        shaping = self.rows_for_grid(data)
        self.grid = choose_grid(
            seen_bids(auction, shaping), shaping["floor"].to_numpy(), options.prices
        )
        self.median_log_bid = float(np.log(np.median(bids).clip(self.grid.prices[1])))
        self.floors_tried = (_inner_range(floors)[0], _inner_range(floors, HIGH_FLOOR_ROWS)[1])
        # Above the floors that were tried, only a log that shows top bids says how often one fails.
        shows_top = auction is Auction.FIRST or data.sample["top_bid"].count() > len(bids) / 4
        highest = max(self.floors_tried[1], _inner_range(bids)[1] if shows_top else 0)
        self.supported_range = (self.floors_tried[0], highest)
        table = rng.normal(0, 0.01, (len(data.vocabulary), options.embedding_width + 1))
        self.table = variable(table)

    def rows_for_grid(self, data: Dataset) -> pl.DataFrame:
        """The rows whose bids and floors decide the prices of the grid."""
        return data.sample

    def labels(self, rows: pl.DataFrame) -> Labels:
        """What `loss` needs to know of each row of a Dataset's frame."""
        raise NotImplementedError

    def loss(self, embedded: tf.Tensor, labels: Tensors) -> tf.Tensor:
        """The mean over a batch."""
        raise NotImplementedError

    def predict(self, embedded: tf.Tensor) -> tf.Tensor:
        """[rows, curves, prices], in operations that LiteRT has. Each distribution ends at 1."""
        raise NotImplementedError

    def finish(self, data: Dataset) -> None:
        """Whatever is left to do once the weights are final."""

    @property
    def lifts_bids(self) -> bool:
        """Whether its failure rates count on bidders raising their bids to meet a floor."""
        return False

    def embed(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.table, ids)


class Perceptron(tf.Module):
    """ReLU layers and then a linear one, which starts at `start` whatever the input."""

    def __init__(
        self, inputs: int, hidden: Sequence[int], start: ArrayLike, rng: np.random.Generator
    ) -> None:
        super().__init__()
        sizes = (inputs, *hidden)
        self.weights = [variable(rng.normal(0, np.sqrt(2 / a), (a, b))) for a, b in pairwise(sizes)]
        self.biases = [variable(np.full(size, 0.01)) for size in hidden]
        self.weights.append(variable(rng.normal(0, 0.02, (sizes[-1], np.size(start)))))
        self.biases.append(variable(start))

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        for weights, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            inputs = tf.nn.relu(inputs @ weights + bias)
        return inputs @ self.weights[-1] + self.biases[-1]


def variable(value: ArrayLike) -> tf.Variable:
    return tf.Variable(np.asarray(value, dtype=np.float32))


def flattened(embedded: tf.Tensor) -> tf.Tensor:
    return tf.reshape(embedded, [-1, embedded.shape[1] * embedded.shape[2]])


def summed_shift(embedded: tf.Tensor) -> tf.Tensor:
    """[rows, 1]: the sum of each embedding's last entry, as a product, which is fastest."""
    picks = np.zeros(embedded.shape[1:], np.float32)
    picks[:, -1] = 1
    return flattened(embedded) @ picks.reshape(-1, 1)


def given_a_sale(likelihood: tf.Tensor, sells: tf.Tensor) -> tf.Tensor:
    """The likelihood of a row that would not be in the log had it gone unsold.

    Such rows cannot show how often nothing sells. An exponent just under 1 settles that on the
    lowest rate that fits them, and the bound keeps 0 / 0 from looking like a perfect fit.
    """
    return likelihood / tf.maximum(sells, 1e-3) ** 0.98


def seen_bids(auction: Auction, rows: pl.DataFrame) -> Floats:
    """The bids that a log shows exactly, or its sale prices if it shows hardly any."""
    outcomes = outcomes_of(rows)
    facts, prices = facts_from_price(auction, outcomes)
    exact = prices[(facts == BidFact.TOP_AT) | (facts == BidFact.SECOND_AT)]
    if auction is Auction.SECOND:
        exact = np.concatenate([exact, outcomes.top_bid[outcomes.top_bid > 0]])
    return exact if len(exact) >= 50 else np.append(outcomes.price[outcomes.sold], 0.0)


def _inner_range(prices: Floats, rows: int = SUPPORT_ROWS) -> tuple[float, float]:
    margin = min(max(SUPPORT_SHARE, rows / len(prices)), 0.05)
    low, high = np.quantile(prices, [margin, 1 - margin], method="nearest")
    return float(low), float(high)
