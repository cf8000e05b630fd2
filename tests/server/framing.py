"""A message as gRPC sends it over HTTP/2."""

import struct


def framed(message: bytes) -> bytes:
    return struct.pack(">BI", 0, len(message)) + message
