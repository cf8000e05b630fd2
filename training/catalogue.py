"""The models that can be trained, by name."""

import tomllib
from typing import Any, NamedTuple

from pydantic import ValidationError

from floorcast.auctions.kind import Auction
from floorcast.errors import FloorcastError
from floorcast.settings import describe_invalid
from floorcast.settings.train import Train
from floorcast.training.models.landscape_first import FirstPriceLandscape
from floorcast.training.models.landscape_second import SecondPriceLandscape
from floorcast.training.network import Hyperparameters, Network

NETWORKS: dict[Auction, dict[str, type[Network]]] = {
    Auction.FIRST: {
        "landscape": FirstPriceLandscape,
    },
    Auction.SECOND: {
        "landscape": SecondPriceLandscape,
    },
}


class Recipe(NamedTuple):
    name: str
    network: type[Network]
    options: Hyperparameters


def recipe_for(model: str, auction: Auction, settings: Train) -> Recipe:
    """`model` is a name, with any TOML keys after a colon: `landscape:prices=64,patience=3`."""
    name, _, keys = model.partition(":")
    for unknown in settings.models.keys() - {name for each in NETWORKS.values() for name in each}:
        raise FloorcastError(f"train.models.{unknown}: there is no such model")
    if name not in NETWORKS[auction]:
        known = ", ".join(NETWORKS[auction])
        raise FloorcastError(f"there is no {auction}-price model {name!r}; choose from {known}")
    network = NETWORKS[auction][name]
    try:
        overrides: dict[str, Any] = tomllib.loads(f"keys = {{{keys}}}")["keys"]
        options = network.Options.model_validate(settings.models.get(name, {}) | overrides)
    except ValidationError as error:
        raise FloorcastError(f"model {name}: {describe_invalid(error)}") from None
    except tomllib.TOMLDecodeError:
        raise FloorcastError(f"model {model!r}: expected NAME:key=1,other='text'") from None
    return Recipe(name, network, options)
