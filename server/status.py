"""gRPC's status codes, and the one that each error gets."""

from enum import IntEnum

from google.protobuf.message import DecodeError

from floorcast.errors import FloorcastError, ModelError
from floorcast.server.admission import ExpiredError, OverloadError
from floorcast.server.log import log_bug
from floorcast.server.outcomes.outcome_log import StorageError


class Status(IntEnum):
    OK = 0
    CANCELLED = 1
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14


STATUS_OF: dict[type[BaseException], Status] = {
    ModelError: Status.FAILED_PRECONDITION,
    OverloadError: Status.RESOURCE_EXHAUSTED,
    ExpiredError: Status.DEADLINE_EXCEEDED,
    StorageError: Status.UNAVAILABLE,
}


def status_of(error: BaseException) -> tuple[Status, str]:
    """The code and the message for the caller. An error that nobody foresaw is logged."""
    if isinstance(error, DecodeError):
        return Status.INVALID_ARGUMENT, "request: is not a valid protobuf message"
    if isinstance(error, FloorcastError):
        return STATUS_OF.get(type(error), Status.INVALID_ARGUMENT), str(error)
    log_bug(error)
    return Status.INTERNAL, "an internal error; see the gateway's log"
