"""The errors of requests that a worker does not take on. _queue.pyx decides which those are."""

from floorcast.errors import FloorcastError


class OverloadError(FloorcastError):
    """The caller should try again later, or elsewhere."""


class ExpiredError(FloorcastError):
    """The caller has stopped waiting."""
