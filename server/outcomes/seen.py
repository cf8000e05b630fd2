"""Tells a retry from a new outcome, across the workers of a gateway."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from floorcast.server.shared_state import FORMAT_VERSION, mapped

# Two million keys. One is all but sure to be remembered for the next 300,000.
BUCKETS, KEYS_IN_A_BUCKET, KEY_BYTES = 2**18, 8, 8


def outcome_key(auction: str, request_id: str, impression_id: str) -> bytes | None:
    """What a retry has in common with the first report. None if the ids are not both given."""
    if not (request_id and impression_id):
        return None
    text = f"{auction} {len(request_id)} {request_id}{impression_id}"
    return hashlib.blake2b(text.encode(), digest_size=KEY_BYTES + 4).digest()


class SeenOutcomes:
    """The keys of the latest outcomes, in buckets that each forget their oldest.

    Callers must take turns.
    """

    def __init__(self, state_dir: Path) -> None:
        size = BUCKETS * KEYS_IN_A_BUCKET * KEY_BYTES
        self._memory = mapped(state_dir / f"heard-v{FORMAT_VERSION}", size)

    def __contains__(self, key: bytes) -> bool:
        return key[:KEY_BYTES] in self._memory[_bucket(key)]

    def add(self, keys: Iterable[bytes]) -> None:
        for key in keys:
            bucket = _bucket(key)
            self._memory[bucket] = key[:KEY_BYTES] + self._memory[bucket][:-KEY_BYTES]


def _bucket(key: bytes) -> slice:
    size = KEYS_IN_A_BUCKET * KEY_BYTES
    start = int.from_bytes(key[KEY_BYTES:]) % BUCKETS * size
    return slice(start, start + size)
