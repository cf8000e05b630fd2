"""Which version of an auction's model to serve, as its folder changes."""

import time
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path

from floorcast.auction import Auction
from floorcast.errors import ModelError
from floorcast.model_store.model import Model, load_model
from floorcast.model_store.versions import version_folder, wanted_versions
from floorcast.server.log import log
from floorcast.settings import Settings

# A version that failed is tried again when its files change, and this often in any case.
RETRY_SECONDS = 30

# Differs whenever any file of a version does.
Stamp = frozenset[tuple[Path, int, int]]


class VersionLoader:
    """`inherited` is the version that the worker before this one served, as a last resort."""

    def __init__(self, models: Path, auction: Auction, inherited: int | None = None) -> None:
        self.model: Model | None = None
        self._models, self._auction, self._inherited = models, auction, inherited
        self._stamp: Stamp | None = None
        self._failures: dict[int, tuple[object, str]] = {}

    def refresh(self, settings: Settings, install: Callable[[Model], None]) -> None:
        """Move to the best version that loads. If none does, keep the one in hand.

        `install` takes each new model, and may refuse it with ModelError.
        """
        failures: dict[int, tuple[object, str]] = {}
        wanted = wanted_versions(self._models, self._auction, settings)
        if self._inherited and self.model is None and self._inherited not in wanted:
            wanted.append(self._inherited)
        for version in wanted:
            folder = version_folder(self._models, self._auction, version)
            in_hand = self.model is not None and self.model.folder == folder
            stamp = _stamp(folder)
            if in_hand and stamp == self._stamp:
                break
            attempt = (stamp, settings, time.monotonic() // RETRY_SECONDS)
            tried, cause = self._failures.get(version, (None, ""))
            if attempt != tried:
                try:
                    model = load_model(folder, self._auction)
                    install(model)
                    self.model, self._stamp = model, stamp
                    break
                except ModelError as error:
                    if str(error) != cause:
                        cause = str(error)
                        log("model_skipped", "error", auction=self._auction, cause=cause)
            failures[version] = (attempt, cause)
            if in_hand:
                break  # Damage on disk does not reach what is already in memory.
        self._failures = failures

    def is_behind(self, settings: Settings) -> bool:
        """Whether a version that it would rather serve has yet to be tried."""
        in_hand = int(self.model.version) if self.model else None
        wanted = wanted_versions(self._models, self._auction, settings)
        better = takewhile(lambda version: version != in_hand, wanted)
        return any(version not in self._failures for version in better)

    @property
    def skipped(self) -> int:
        """How many wanted versions cannot be loaded, down to the one that is served."""
        return len(self._failures)


def _stamp(folder: Path) -> Stamp | None:
    try:
        files = ((path, path.stat()) for path in folder.rglob("*"))
        return frozenset((path, stat.st_size, stat.st_ctime_ns) for path, stat in files)
    except OSError:
        return None
