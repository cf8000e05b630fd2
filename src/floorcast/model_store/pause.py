"""The brake's pause, stored beside the models so that every replica obeys it.

Each auction has a file of its own, so a change to one can never undo a change to the other.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from floorcast.atomic import replacing
from floorcast.auction import Auction
from floorcast.model_store.versions import require_models_folder

# Version 1 had no sites.
FORMAT_VERSION = 2
SITE_COLUMNS = ("publisher_id", "domain")


class Site(NamedTuple):
    """One auction's traffic from a site, or from a publisher."""

    auction: Auction
    column: str
    value: str

    def __str__(self) -> str:
        return f"{self.column} “{self.value}”"


# What the model must not set floors for: a whole auction, or one site's part of it.
Paused = Auction | Site


@dataclass(frozen=True)
class Brake:
    paused: bool = False
    # When it was last applied or released. Rows from before a release are no longer evidence.
    since: datetime | None = None
    reason: str = ""
    # The sites that are paused by themselves, each with its reason.
    sites: Mapping[Site, str] = field(default_factory=dict)

    def stops(self, auction: Auction) -> frozenset[Paused]:
        return frozenset([*self.sites, *([auction] * self.paused)])


def auction_of(paused: Paused) -> Auction:
    return paused.auction if isinstance(paused, Site) else paused


def paused_traffic(models_dir: Path) -> frozenset[Paused]:
    """This never raises."""
    return frozenset().union(*(read_brake(models_dir, each).stops(each) for each in Auction))


def read_brakes(models_dir: Path) -> dict[Auction, Brake]:
    """For commands. Raises FloorcastError if it is no folder of models."""
    require_models_folder(models_dir)
    return {auction: read_brake(models_dir, auction) for auction in Auction}


def read_brake(models_dir: Path, auction: Auction) -> Brake:
    """The stored state. A file that cannot be understood may be a pause, so it counts as one."""
    path = _path(models_dir, auction)
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_Stored)
        if stored.format_version in (1, FORMAT_VERSION):
            sites = {Site(auction, each.column, each.value): each.reason for each in stored.sites}
            return Brake(
                stored.paused, stored.since and stored.since.astimezone(UTC), stored.reason, sites
            )
    except FileNotFoundError, NotADirectoryError:
        return Brake()
    except OSError, ValueError, OverflowError, RecursionError:
        pass
    return Brake(paused=True, reason=f"{path} cannot be read")


def pause(models_dir: Path, auction: Auction, reason: str) -> None:
    _write(models_dir, auction, Brake(True, datetime.now(UTC), reason))


def pause_sites(
    models_dir: Path, auction: Auction, before: Brake, sites: Mapping[Site, str]
) -> None:
    _write(models_dir, auction, replace(before, sites={**before.sites, **sites}))


def resume(models_dir: Path, auction: Auction) -> None:
    _write(models_dir, auction, Brake(False, datetime.now(UTC)))


class _StoredSite(msgspec.Struct):
    column: Literal["publisher_id", "domain"]
    value: str
    reason: str


class _Stored(msgspec.Struct):
    format_version: int
    paused: bool
    since: datetime | None
    reason: str
    sites: list[_StoredSite] = []


def _write(models_dir: Path, auction: Auction, brake: Brake) -> None:
    sites = [
        {"column": site.column, "value": site.value, "reason": why}
        for site, why in brake.sites.items()
    ]
    stored = vars(brake) | {"format_version": FORMAT_VERSION, "sites": sites}
    with replacing(_path(models_dir, auction)) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(stored)) + b"\n")


def _path(models_dir: Path, auction: Auction) -> Path:
    return models_dir / f"{auction.model_name}.brake.json"
