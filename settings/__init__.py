"""The settings file: one TOML document for every command, in which an unknown key is an error."""

import tomllib
from pathlib import Path

from pydantic import Field, PositiveInt, ValidationError

from floorcast.errors import FloorcastError
from floorcast.settings.integrations import Gam, OpenRtb, Prebid
from floorcast.settings.logs import Logs
from floorcast.settings.policy import Adaptation, Experiment, Policy
from floorcast.settings.retrain import Retrain
from floorcast.settings.section import AuctionName, Currency, Positive, Section
from floorcast.settings.serve import Client, Serve
from floorcast.settings.train import Train
from floorcast.settings.uplift import Uplift


class Settings(Section):
    currency: Currency = "USD"
    rates: dict[Currency, Positive] = Field(default_factory=dict)
    pin: dict[AuctionName, PositiveInt] = Field(default_factory=dict)
    logs: Logs = Field(default_factory=Logs)
    train: Train = Field(default_factory=Train)
    policy: Policy = Field(default_factory=Policy)
    experiment: Experiment = Field(default_factory=Experiment)
    adaptation: Adaptation = Field(default_factory=Adaptation)
    serve: Serve = Field(default_factory=Serve)
    client: Client = Field(default_factory=Client)
    uplift: Uplift = Field(default_factory=Uplift)
    retrain: Retrain = Field(default_factory=Retrain)
    gam: Gam = Field(default_factory=Gam)
    openrtb: OpenRtb = Field(default_factory=OpenRtb)
    prebid: Prebid = Field(default_factory=Prebid)

    def all_rates(self) -> dict[str, float]:
        """What one unit of each known currency is worth in `currency`."""
        return self.rates | {self.currency: 1.0}


def load_settings(path: Path | None) -> Settings:
    """The settings in the file at `path`, or the defaults if there is no path."""
    if path is None:
        return Settings()
    try:
        return Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise FloorcastError(f"{path}: {error.strerror}") from None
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
