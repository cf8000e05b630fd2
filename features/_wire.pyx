"""The part of `_wire.pxd` that needs Python."""

from floorcast.errors import RequestError


cdef int malformed() except -1:
    raise RequestError("request: is not a valid protobuf message")
