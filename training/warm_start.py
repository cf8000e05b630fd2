"""Starts a landscape network from the last model, whose vocabulary and price grid differ."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.features._vocabulary import Vocabulary
from floorcast.model_store.manifest import Manifest
from floorcast.model_store.model import Model, load_latest
from floorcast.settings import Settings
from floorcast.training.catalogue import ModelSpec
from floorcast.training.distributed.worker_group import Arrays, assign
from floorcast.training.models.network import Network

# The hyperparameters that decide what each weight means.
SHAPING = {"embedding_width", "hidden_layers", "bidders", "levels"}


def last_model(models: Path, auction: Auction, settings: Settings, spec: ModelSpec) -> Model:
    """The live model. Raises FloorcastError unless `spec` can start from it."""
    last = load_latest(models, auction, settings)
    if last is None:
        raise FloorcastError(f"{models}: there is no {auction}-price model to start from")
    if {last.manifest.model, spec.name} != {"landscape"}:
        raise FloorcastError(f"{last.folder}: a warm start needs two landscape models")
    had = last.manifest.hyperparameters | {"currency": last.manifest.currency}
    wanted = spec.options.model_dump(mode="json", include=SHAPING)
    for key, value in (wanted | {"currency": settings.currency}).items():
        if had[key] != value:
            raise FloorcastError(
                f"{last.folder}: cannot start from it, since its {key} is {had[key]}, not {value}"
            )
    return last


def inherit(network: Network, vocabulary: Vocabulary, last: Model) -> None:
    """Copy each weight that has a counterpart: by value, by field, and by price."""
    layers, old = network.layers, last.vocabulary
    # A network lists its own variables, of which the table is last, and then those of its layers.
    depth, saved = len(layers.weights), _saved_weights(last.folder)
    old_table, *rest = saved[next(n for n, each in enumerate(saved) if each.ndim == 2) :]
    biases, weights = rest[:depth], rest[depth : 2 * depth]

    _, columns, old_columns = np.intersect1d(vocabulary.columns, old.columns, return_indices=True)
    _, keys, old_keys = np.intersect1d(vocabulary.keys, old.keys, return_indices=True)
    table = network.table.numpy()
    table[columns] = old_table[old_columns]
    table[len(vocabulary.columns) + keys] = old_table[len(old.columns) + old_keys]
    network.table.assign(table)

    # A new field starts with no effect.
    by_field = np.zeros((len(vocabulary.columns), table.shape[1], weights[0].shape[1]), np.float32)
    by_field[columns] = weights[0].reshape(-1, *by_field.shape[1:])[old_columns]
    weights[0] = by_field.reshape(-1, by_field.shape[2])

    # The outputs are one for each bin, and then some that do not depend on the grid.
    bins = _old_bins(network, last.manifest)
    outputs = np.r_[bins, len(last.manifest.ticks) - 1 : len(biases[-1])]
    weights[-1], biases[-1] = weights[-1][:, outputs], biases[-1][outputs]
    if network.auction is Auction.FIRST:
        # These are log masses, so they follow the widths of their bins.
        old_widths = np.diff(last.manifest.smooth_log_prices)[bins]
        biases[-1][: len(bins)] += np.log(np.diff(network.grid.smooth_log_prices) / old_widths)
    assign([*layers.weights, *layers.biases], weights + biases)


def _old_bins(network: Network, manifest: Manifest) -> NDArray[np.int64]:
    """The old bin in which the middle of each new one lies."""
    middles = (network.grid.prices[1:] + network.grid.prices[:-1]) / 2
    found = np.searchsorted(manifest.ticks, middles * manifest.ticks_per_unit, side="right") - 1
    return np.asarray(found.clip(0, len(manifest.ticks) - 2))


def _saved_weights(folder: Path) -> Arrays:
    reader = tf.train.load_checkpoint(str(folder / "variables/variables"))
    count = sum(name.startswith("weights/") for name in reader.get_variable_to_shape_map())
    return [reader.get_tensor(f"weights/{n}/.ATTRIBUTES/VARIABLE_VALUE") for n in range(count)]
