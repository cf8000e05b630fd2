"""The models folder, laid out for TF Serving: `<first_price or second_price>/<version>/`."""

from pathlib import Path

from floorcast.auction import Auction
from floorcast.errors import FloorcastError
from floorcast.model_store.manifest import (
    MANIFEST_FILE,
)
from floorcast.settings import Settings


def require_models_folder(models: Path) -> None:
    """A mistyped folder, or one too far down, must not pass for one with no models."""
    if not models.is_dir():
        raise FloorcastError(f"{models}: no such folder of models")
    if any(versions(models, auction) for auction in Auction):
        return
    names = {auction.model_name for auction in Auction}
    for inner in (models.absolute(), models.absolute().parent):
        if inner.name in names and any(inner.glob(f"*/{MANIFEST_FILE}")):
            raise FloorcastError(
                f"{models}: is inside a folder of models; name {inner.parent} itself. To use an "
                "older version, set it under [pin]"
            )


def versions(models: Path, auction: Auction) -> list[int]:
    """The version numbers of an auction's models, newest first."""
    names = (path.name for path in (models / auction.model_name).glob("[1-9]*"))
    return sorted((int(name) for name in names if name.isdecimal()), reverse=True)


def version_folder(models: Path, auction: Auction, version: int) -> Path:
    return models / auction.model_name / str(version)


def wanted_versions(models: Path, auction: Auction, settings: Settings) -> list[int]:
    """The versions to serve, best first: the pinned one, or else all from the newest."""
    pinned = settings.pin.get(auction.value)
    return [pinned] if pinned else versions(models, auction)


def publish(draft: Path, models: Path, auction: Auction) -> Path:
    """Rename a sealed draft, on the same file system, to the next version number."""
    (models / auction.model_name).mkdir(parents=True, exist_ok=True)
    while True:
        newest = max(versions(models, auction), default=0)
        target = version_folder(models, auction, newest + 1)
        try:
            return draft.rename(target)
        except OSError:
            if not target.exists():  # else another training run took this number
                raise
