"""How the brake's runs went, noted beside the models so that gateways can raise the alarm."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from floorcast.auction import Auction

LAST_RUN = ".brake-last-run"


def note_brake_run(models_dir: Path, blind: Collection[Auction]) -> None:
    """A run that could not see an auction protected nobody there, so it does not count as one.

    If this fails, the alert that follows is the right one.
    """
    with suppress(OSError):
        for auction in Auction:
            mark = _blind_mark(models_dir, auction)
            mark.touch() if auction in blind else mark.unlink(missing_ok=True)
        if not blind:
            (models_dir / LAST_RUN).touch()


def last_brake_run(models_dir: Path) -> float | None:
    with suppress(OSError):
        return (models_dir / LAST_RUN).stat().st_mtime
    return None


def blind_auctions(models_dir: Path) -> set[Auction]:
    return {auction for auction in Auction if _blind_mark(models_dir, auction).exists()}


def _blind_mark(models_dir: Path, auction: Auction) -> Path:
    return models_dir / f".brake-blind-{auction}"
