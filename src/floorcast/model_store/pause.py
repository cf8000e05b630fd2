"""The brake's pause, stored beside the models so that every replica obeys it.

Each auction has a file of its own, so a change to one can never undo a change to the other.
"""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from floorcast.atomic import replacing
from floorcast.auction import Auction
from floorcast.model_store.versions import require_models_folder

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Brake:
    paused: bool = False
    # When it was last applied or released. Rows from before a release are no longer evidence.
    since: datetime | None = None
    reason: str = ""


def paused_auctions(models_dir: Path) -> frozenset[Auction]:
    """The auctions whose model must not set floors. This never raises."""
    return frozenset(auction for auction in Auction if read_brake(models_dir, auction).paused)


def read_brakes(models_dir: Path) -> dict[Auction, Brake]:
    """For commands. Raises FloorcastError if it is no folder of models."""
    require_models_folder(models_dir)
    return {auction: read_brake(models_dir, auction) for auction in Auction}


def read_brake(models_dir: Path, auction: Auction) -> Brake:
    """The stored state. A file that cannot be understood may be a pause, so it counts as one."""
    path = _path(models_dir, auction)
    try:
        match json.loads(path.read_bytes()):
            case {
                "format_version": version,
                "paused": bool(paused),
                "since": str(since),
                "reason": str(reason),
            } if version == FORMAT_VERSION:
                return Brake(paused, datetime.fromisoformat(since).astimezone(UTC), reason)
    except FileNotFoundError, NotADirectoryError:
        return Brake()
    except OSError, ValueError, OverflowError, RecursionError:
        pass
    return Brake(paused=True, reason=f"{path} cannot be read")


def pause(models_dir: Path, auction: Auction, reason: str) -> None:
    _write(models_dir, auction, paused=True, reason=reason)


def resume(models_dir: Path, auction: Auction) -> None:
    _write(models_dir, auction, paused=False, reason="")


def _write(models_dir: Path, auction: Auction, paused: bool, reason: str) -> None:
    since = datetime.now(UTC).isoformat()
    stored = {"format_version": FORMAT_VERSION, "paused": paused, "since": since, "reason": reason}
    with replacing(_path(models_dir, auction)) as draft:
        draft.write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")


def _path(models_dir: Path, auction: Auction) -> Path:
    return models_dir / f"{auction.model_name}.brake.json"
