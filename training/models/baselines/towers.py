"""The deep network of Kalra (2021), sections 4.2 and 5.2."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike
from pydantic import PositiveInt

from floorcast.features.fields import FIELDS, POSITION
from floorcast.training.models.network import Hyperparameters, Perceptron, flattened, variable


class TowerOptions(Hyperparameters):
    tower_width: PositiveInt = 32
    """The width of the towers: the user's, the page's and the placement's own layer."""


class Towers(tf.Module):
    """A ReLU layer each for the user, the page and the placement, and a perceptron over them all.

    The context's embeddings go straight to the perceptron.
    """

    def __init__(
        self,
        columns: Sequence[str],
        options: TowerOptions,
        start: ArrayLike,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        self._sizes: list[int] = []
        self.towers: dict[str, tuple[tf.Variable, tf.Variable]] = {}
        joined, width = 0, options.tower_width
        subjects = (FIELDS[POSITION[column]].proto_path.partition(".")[0] for column in columns)
        for subject, fields in groupby(subjects):
            size = len(list(fields)) * (options.embedding_width + 1)
            if has_tower := subject in ("user", "page", "placement"):
                weights = variable(rng.normal(0, np.sqrt(2 / size), (size, width)))
                self.towers[str(len(self._sizes))] = weights, variable(np.full(width, 0.01))
            self._sizes.append(size)
            joined += width if has_tower else size
        self.layers = Perceptron(joined, options.hidden_layers, start, rng)

    def __call__(self, embedded: tf.Tensor) -> tf.Tensor:
        parts = tf.split(flattened(embedded), self._sizes, axis=1)
        for position, (weights, bias) in self.towers.items():
            parts[int(position)] = tf.nn.relu(parts[int(position)] @ weights + bias)
        return self.layers(tf.concat(parts, axis=1))
