"""Carries calls between the network and the service."""

from typing import Protocol

# A connection that has been silent this long is pinged, and is dropped if it stays silent.
KEEPALIVE_SECONDS, KEEPALIVE_TIMEOUT_SECONDS = 60, 20


class Transport(Protocol):
    async def start(self, address: str) -> None:
        """Listen. Raises FloorcastError."""

    async def stop(self, timeout: float) -> None:
        """Stop listening, and give the calls in flight `timeout` seconds to finish."""
