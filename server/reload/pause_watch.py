"""Which auctions the brake has paused, even while the models folder is away."""

import time
from pathlib import Path

from floorcast.auction import Auction
from floorcast.model_store.pause import read_brake
from floorcast.model_store.versions import versions

# A folder that is being removed or copied back has its models without the pause for a moment.
MISSING_SECONDS = 10


class PauseWatch:
    """A pause ends when it is released, or when its file stays missing from among the models."""

    def __init__(self, models: Path) -> None:
        self._models = models
        self._missing_since: dict[Auction, float] = {}

    def poll(self, paused: frozenset[Auction]) -> frozenset[Auction]:
        return frozenset(each for each in Auction if self._is_paused(each, each in paused))

    def _is_paused(self, auction: Auction, was_paused: bool) -> bool:
        brake, now = read_brake(self._models, auction), time.monotonic()
        missing_since = self._missing_since.pop(auction, now)
        if brake.paused or brake.since or not was_paused:
            return brake.paused
        if versions(self._models, auction):
            self._missing_since[auction] = missing_since
            return now - missing_since < MISSING_SECONDS
        return True
