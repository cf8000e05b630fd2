"""What the supervisor and its workers tell each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.model_store.pause import Paused
from floorcast.settings import Settings, describe_invalid
from floorcast.settings.serve import ServeSettings

# A metric's name, then the values of its labels.
Series = tuple[str, ...]


class InForce(NamedTuple):
    """What a worker serves by. A replacement starts from it, as the files may be bad by then."""

    settings: Settings
    paused: frozenset[Paused] = frozenset()
    versions: Mapping[Auction, int] = {}


@dataclass(frozen=True)
class WorkerConfig:
    """The first message to a worker. Any later one asks for a WorkerStatus."""

    address: str
    models: Path
    state_dir: Path
    config: Path | None
    # The command line's values for [serve], which outrank the file's.
    options: Mapping[str, object]
    in_force: InForce


@dataclass(frozen=True)
class WorkerStatus:
    """A worker sends one when it is ready, every second after that, and when asked."""

    counters: Mapping[Series, float]
    gauges: Mapping[Series, float]
    in_force: InForce


def with_options(settings: Settings, options: Mapping[str, object]) -> Settings:
    try:
        serve = ServeSettings.model_validate(settings.serve.model_dump() | dict(options))
    except ValidationError as error:
        raise FloorcastError(describe_invalid(error)) from None
    return settings.model_copy(update={"serve": serve})
