"""The models that can be trained, by name."""

import json
import tomllib
from typing import Any, NamedTuple

from pydantic import ValidationError

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.model_store.manifest import Manifest
from floorcast.settings import describe_invalid
from floorcast.settings.train import TrainSettings
from floorcast.training.models.baselines import (
    lower_bounds,
    normal_errors,
    objective_variables,
    price_only,
    survival,
)
from floorcast.training.models.landscape.first_price import FirstPriceLandscape
from floorcast.training.models.landscape.second_price import SecondPriceLandscape
from floorcast.training.models.network import Hyperparameters, Network

NETWORKS: dict[Auction, dict[str, type[Network]]] = {
    Auction.FIRST: {
        "landscape": FirstPriceLandscape,
        "qd-cox": lower_bounds.QualityCox,
        "qd": lower_bounds.Quality,
        "mve": normal_errors.MeanVariance,
        "bootstrap": normal_errors.Bootstrap,
        "lube": lower_bounds.Lube,
    },
    Auction.SECOND: {
        "landscape": SecondPriceLandscape,
        "ps": survival.Survival,
        "ps-f": survival.FactorisedSurvival,
        "ps-fhb": survival.HeaderSurvival,
        "ps-nhb": survival.DeepSurvival,
        "kaplan-meier": price_only.KaplanMeierCurve,
        "observed-reserve": price_only.ObservedReserve,
        "ov-linear": objective_variables.LinearObjective,
        "ov-net": objective_variables.NetObjective,
    },
}
# `compare` runs these only when they are named.
SLOW = ("bootstrap", "lube")
# These choose a floor but have no failure rate for it, so they are compared and never served.
FLOORS_ONLY = ("ov-linear", "ov-net")


class ModelSpec(NamedTuple):
    name: str
    network: type[Network]
    options: Hyperparameters
    # Those that followed the name.
    given: dict[str, Any]


def model_spec(
    model: str, auction: Auction, settings: TrainSettings, to_serve: bool = True
) -> ModelSpec:
    """`model` is a name, with any TOML keys after a colon: `landscape:prices=64,patience=3`."""
    name, _, keys = model.partition(":")
    for unknown in settings.models.keys() - {name for each in NETWORKS.values() for name in each}:
        raise FloorcastError(f"train.models.{unknown}: there is no such model")
    if name not in NETWORKS[auction]:
        known = ", ".join(NETWORKS[auction])
        raise FloorcastError(f"there is no {auction}-price model {name!r}; choose from {known}")
    if to_serve and name in FLOORS_ONLY:
        raise FloorcastError(f"{name} has no failure rates to serve; use it in `floorcast compare`")
    network = NETWORKS[auction][name]
    try:
        overrides: dict[str, Any] = tomllib.loads(f"keys = {{{keys}}}")["keys"]
        options = network.Options.model_validate(settings.models.get(name, {}) | overrides)
    except ValidationError as error:
        raise FloorcastError(f"model {name}: {describe_invalid(error)}") from None
    except tomllib.TOMLDecodeError:
        raise FloorcastError(f"model {model!r}: expected NAME:key=1,other='text'") from None
    return ModelSpec(name, network, options, overrides)


def same_model_as(manifest: Manifest, settings: TrainSettings) -> str:
    """The `model` that trains its like again. Keys that came from the settings still do."""
    given = manifest.given_hyperparameters
    if given is None:
        # Format 1 does not say which were given. It is those that nothing else explains.
        usual = model_spec(manifest.model, manifest.auction, settings).options.model_dump(
            mode="json"
        )
        own = usual.keys() - {"response", *settings.models.get(manifest.model, ())}
        given = {
            key: value
            for key, value in manifest.hyperparameters.items()
            if key in own and value not in (None, usual[key])
        }
        given |= {"response": "off"} if manifest.hyperparameters.get("response") == "off" else {}
    keys = ",".join(f"{key}={json.dumps(value)}" for key, value in given.items())
    return f"{manifest.model}:{keys}"
