"""Remembers what was made of the parts that events repeat."""

from collections.abc import Callable

# This holds tens of thousands of devices or layouts. The values take about as much again.
MOST_BYTES = 32 * 2**20
# What an entry takes beside its key, so that many short keys count too.
ENTRY_BYTES = 500


class Memo[Value](dict[bytes, Value]):
    """`memo[key]` is `make(key)`. Unlike with `lru_cache`, long keys cannot fill the memory."""

    def __init__(self, make: Callable[[bytes], Value]) -> None:
        self._make, self._bytes = make, 0

    def __missing__(self, key: bytes) -> Value:
        if self._bytes > MOST_BYTES:
            self.clear()
            self._bytes = 0
        value = self[key] = self._make(key)
        self._bytes += ENTRY_BYTES + len(key)
        return value
