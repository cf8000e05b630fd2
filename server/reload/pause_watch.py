"""What the brake has paused, even while the models folder is away."""

import time
from pathlib import Path

from floorcast.auction import Auction
from floorcast.model_store.pause import Brake, Paused, auction_of, read_brake
from floorcast.model_store.versions import versions

# A folder that is being removed or copied back has its models without the pause for a moment.
MISSING_SECONDS = 10


class PauseWatch:
    """A pause ends when it is released, or when its file stays missing from among the models."""

    def __init__(self, models: Path) -> None:
        self._models = models
        self._missing_since: dict[Auction, float] = {}

    def poll(self, paused: frozenset[Paused]) -> frozenset[Paused]:
        return frozenset().union(*(self._paused_in(each, paused) for each in Auction))

    def _paused_in(self, auction: Auction, paused: frozenset[Paused]) -> frozenset[Paused]:
        brake, now = read_brake(self._models, auction), time.monotonic()
        missing_since = self._missing_since.pop(auction, now)
        before = frozenset(each for each in paused if auction_of(each) is auction)
        if brake != Brake() or not before:
            return brake.stops(auction)
        if versions(self._models, auction):
            self._missing_since[auction] = missing_since
            return before if now - missing_since < MISSING_SECONDS else frozenset()
        return before
