"""Goes back to an earlier model, by publishing a copy of it as the next version.

So there is no pin to take out later, no number is used twice, and TF Serving follows too.
"""

import shutil
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from floorcast.atomic import draft_in, flush_to_disk
from floorcast.auction import Auction
from floorcast.errors import FloorcastError, ModelError
from floorcast.model_store.model import Model, load_latest, load_model, read_manifest
from floorcast.model_store.pause import Brake, read_brakes, resume
from floorcast.model_store.versions import publish, version_folder, versions
from floorcast.settings import Settings


@dataclass(frozen=True)
class Rollback:
    replaced: str
    restored: str
    copy: Path
    # As it was before.
    brake: Brake


def roll_back(
    models: Path, auction: Auction, settings: Settings, version: int | None = None
) -> Rollback:
    """By default, to the version that came before the live model. Raises FloorcastError."""
    brake = read_brakes(models)[auction]
    if pinned := settings.pin.get(auction.value):
        raise FloorcastError(
            f"pin.{auction}: gateways stay on version {pinned} while it is set. Remove it first"
        )
    if not (live := load_latest(models, auction, settings)):
        raise FloorcastError(f"{models}: has no {auction}-price model")
    present = versions(models, auction)
    if version and version not in present:
        known = ", ".join(map(str, reversed(present)))
        raise FloorcastError(f"{live.folder.parent}: has no version {version}, only {known}")
    folder = version_folder(models, auction, version) if version else _before(live, models)
    try:
        restored = load_model(folder, auction)
    except ModelError as error:
        raise ModelError(f"{error}. Name another version with --to") from None
    # Gateways would pass over such a copy, and go on with the live model.
    if restored.manifest.currency not in (live.manifest.currency, *settings.all_rates()):
        raise ModelError(
            f"{folder}: is in {restored.manifest.currency}, which has no rate under [rates]. "
            "Name the gateway's settings with --config"
        )
    with draft_in(models) as draft:
        shutil.copytree(folder, draft)
        for path in draft.rglob("*"):
            flush_to_disk(path)
        copy = publish(draft, models, auction)
    # With no pause too, or the brake would blame this model for what the last one lost.
    resume(models, auction)
    return Rollback(live.version, restored.version, copy, brake)


def _before(live: Model, models: Path) -> Path:
    """For a copy, the version before its original, so that a second rollback goes further back."""
    auction = live.manifest.auction
    folders = [version_folder(models, auction, n) for n in sorted(versions(models, auction))]
    earlier = list(takewhile(lambda folder: not _is_same(folder, live), folders))
    if not earlier:
        raise FloorcastError(
            f"{live.folder}: no model came before this one. To stop it, set off = true under "
            "[policy]"
        )
    return earlier[-1]


def _is_same(folder: Path, model: Model) -> bool:
    try:
        return read_manifest(folder) == model.manifest
    except ModelError:
        return False
