"""The settings file: one TOML document for every command, in which an unknown key is an error.

The docstring under each field is its entry in docs/settings.md, which `make settings-page` writes.
"""

import tomllib
from pathlib import Path

from pydantic import Field, PositiveInt, ValidationError

from floorcast.errors import FloorcastError
from floorcast.settings.integrations import GamSettings, OpenRtbSettings
from floorcast.settings.logs import LogSettings
from floorcast.settings.policy import AdaptationSettings, ExperimentSettings, PolicySettings
from floorcast.settings.prebid import PrebidSettings
from floorcast.settings.retrain import RetrainSettings
from floorcast.settings.section import AuctionName, Currency, Positive, Section
from floorcast.settings.serve import ClientSettings, ServeSettings
from floorcast.settings.train import TrainSettings
from floorcast.settings.uplift import UpliftSettings


class Settings(Section):
    currency: Currency = "USD"
    """The currency of the prices in this file, of new models, and of logs and requests that name
    none."""
    rates: dict[Currency, Positive] = Field(default_factory=dict)
    """What one unit of each other currency is worth in `currency`, as in `USD = 0.92`. Input in a
    currency with no rate is refused."""
    pin: dict[AuctionName, PositiveInt] = Field(default_factory=dict)
    """A model version to serve in place of the newest, as in `first = 3` or `second = 41`."""
    logs: LogSettings = Field(default_factory=LogSettings)
    train: TrainSettings = Field(default_factory=TrainSettings)
    policy: PolicySettings = Field(default_factory=PolicySettings)
    experiment: ExperimentSettings = Field(default_factory=ExperimentSettings)
    adaptation: AdaptationSettings = Field(default_factory=AdaptationSettings)
    serve: ServeSettings = Field(default_factory=ServeSettings)
    client: ClientSettings = Field(default_factory=ClientSettings)
    uplift: UpliftSettings = Field(default_factory=UpliftSettings)
    retrain: RetrainSettings = Field(default_factory=RetrainSettings)
    gam: GamSettings = Field(default_factory=GamSettings)
    openrtb: OpenRtbSettings = Field(default_factory=OpenRtbSettings)
    prebid: PrebidSettings = Field(default_factory=PrebidSettings)

    def all_rates(self) -> dict[str, float]:
        """What one unit of each known currency is worth in `currency`."""
        return self.rates | {self.currency: 1.0}


def load_settings(path: Path | None) -> Settings:
    """The settings in the file at `path`, or the defaults if there is no path."""
    if path is None:
        return Settings()
    try:
        return parse_settings(path.read_bytes(), path)
    except OSError as error:
        raise FloorcastError(f"{path}: {error.strerror}") from None


def parse_settings(content: bytes, path: Path) -> Settings:
    """The settings in what was read from `path`."""
    try:
        return Settings.model_validate(tomllib.loads(content.decode("utf-8-sig")))
    except ValidationError as error:
        raise FloorcastError(f"{path}: {describe_invalid(error)}") from None
    except (ValueError, RecursionError) as error:
        raise FloorcastError(f"{path}: not valid TOML: {error}") from None


def describe_invalid(error: ValidationError) -> str:
    """One line that names each key at fault."""
    faults = []
    for fault in error.errors():
        unknown = fault["type"] == "extra_forbidden"
        cause = "unknown key" if unknown else fault["msg"].removeprefix("Value error, ")
        faults.append(f"{'.'.join(map(str, fault['loc']))}: {cause}")
    return "; ".join(faults)
