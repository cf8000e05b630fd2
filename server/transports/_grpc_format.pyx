"""What gRPC adds to HTTP/2, as doc/PROTOCOL-HTTP2.md in gRPC's repository lays it down."""

import zlib
from functools import lru_cache
from urllib.parse import quote

from floorcast.server.status import Status

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.math cimport INFINITY, NAN
from libc.string cimport memcmp, memcpy

# A flag for compression, and a length.
cdef enum:
    PREFIX_BYTES = 5

# zlib's name for each encoding.
cdef dict WINDOW_BITS = {b"gzip": 16 + zlib.MAX_WBITS, b"deflate": zlib.MAX_WBITS}
cdef dict SECONDS_IN = dict(zip(b"HMSmun", (3600.0, 60.0, 1.0, 1e-3, 1e-6, 1e-9)))
cdef bytes UNESCAPED = bytes(range(0x20, 0x7F)).replace(b"%", b"")
cdef tuple OK_FIELDS = ((b"grpc-status", b"0"),)

RESPONSE_FIELDS = ((b":status", b"200"), (b"content-type", b"application/grpc"))
ENCODING_FIELDS = ((b"grpc-accept-encoding", b",".join([b"identity", *WINDOW_BITS])),)


class FormatError(Exception):
    """Its arguments are the status and the message with which the call must end."""


cdef inline bint equals(bytes text, bytes expected) noexcept:
    return len(text) == len(expected) and memcmp(<char*>text, <char*>expected, len(text)) == 0


cdef bytes read_headers(tuple fields, RequestHeaders* headers, MessageReader reader):
    """Fill in `headers` and the reader's encoding, and return the path."""
    cdef bytes name, value, path = b""
    headers[0] = RequestHeaders(False, False, INFINITY)
    for name, value in fields:
        if equals(name, b":path"):
            path = value
        elif equals(name, b":method"):
            headers.is_post = equals(value, b"POST")
        elif equals(name, b"content-type"):
            headers.is_grpc = equals(value, b"application/grpc") or value.startswith(
                (b"application/grpc+", b"application/grpc;")
            )
        elif equals(name, b"grpc-timeout"):
            headers.timeout = read_timeout(value)
        elif equals(name, b"grpc-encoding") and not equals(value, b"identity"):
            reader.encoding = value
    return path


cdef double read_timeout(bytes text) except? -1:
    cdef const unsigned char* letters = text
    cdef Py_ssize_t at, digits = len(text) - 1
    cdef double count = 0
    if digits < 1:
        return NAN
    for at in range(digits):
        if not c"0" <= letters[at] <= c"9":
            return NAN
        count = 10 * count + (letters[at] - c"0")
    return count * <double>SECONDS_IN.get(letters[digits], NAN)


@cython.final
cdef class MessageReader:
    """Cuts a call's data into messages of at most `limit` bytes. Raises FormatError."""

    cdef feed(self, bytes data):
        if self.size == 0:
            self.held = data
        elif type(self.held) is bytes:
            self.held = bytearray(self.held[self.start:]) + data
        else:
            del self.held[:self.start]
            self.held += data
        self.start, self.size = 0, self.size + len(data)

    cdef const unsigned char* front(self) noexcept:
        if type(self.held) is bytes:
            return <const unsigned char*>PyBytes_AS_STRING(self.held) + self.start
        return <const unsigned char*>PyByteArray_AS_STRING(self.held) + self.start

    cdef Py_ssize_t next_size(self) except -1:
        """The bytes of the next message and its prefix, or 0 if they are not all here."""
        if self.size < PREFIX_BYTES:
            return 0
        cdef const unsigned char* prefix = self.front()
        cdef Py_ssize_t at, length = 0
        for at in range(1, PREFIX_BYTES):
            length = length << 8 | prefix[at]
        if length > self.limit:
            raise too_large(self.limit)
        return PREFIX_BYTES + length if self.size >= PREFIX_BYTES + length else 0

    cdef bytes take(self):
        """The next message, which must be all here."""
        cdef Py_ssize_t size = self.next_size()
        cdef const unsigned char* prefix = self.front()
        cdef int flag = prefix[0]
        cdef bytes message = (<const char*>prefix)[PREFIX_BYTES:size]
        self.start, self.size = self.start + size, self.size - size
        if self.size == 0:
            self.clear()
        if flag > 1 or (flag and self.encoding is None):
            raise FormatError(Status.INTERNAL, "a message is flagged as compressed, but not how")
        return decompress(message, self.encoding, self.limit) if flag else message

    cdef clear(self):
        self.held, self.start, self.size = None, 0, 0


cdef bytes decompress(bytes packed, bytes encoding, Py_ssize_t limit):
    if encoding not in WINDOW_BITS:
        raise FormatError(Status.UNIMPLEMENTED, "grpc-encoding: must be gzip, deflate or identity")
    decompressor = zlib.decompressobj(WINDOW_BITS[encoding])
    try:
        message = decompressor.decompress(packed, limit + 1)
    except zlib.error:
        message = b""
    if len(message) > limit:
        raise too_large(limit)
    if not decompressor.eof or decompressor.unused_data:
        raise FormatError(Status.INTERNAL, f"a message is not valid {encoding.decode()}")
    return message


cdef too_large(Py_ssize_t limit):
    cause = f"a message is larger than the limit of {limit} bytes"
    return FormatError(Status.RESOURCE_EXHAUSTED, cause)


cdef bytes framed(bytes message):
    cdef Py_ssize_t at, length = len(message)
    cdef bytes whole = PyBytes_FromStringAndSize(NULL, PREFIX_BYTES + length)
    cdef char* out = PyBytes_AS_STRING(whole)
    out[0] = 0
    for at in range(1, PREFIX_BYTES):
        out[at] = <char>(length >> 8 * (PREFIX_BYTES - 1 - at))
    memcpy(out + PREFIX_BYTES, <char*>message, length)
    return whole


cdef tuple status_fields(int status, str cause):
    # Callers refuse trailers of more than 8 KiB, and an escaped letter may take 12 bytes.
    return error_fields(status, cause[:600]) if status else OK_FIELDS


# Under overload, most calls end with the same words.
@lru_cache(maxsize=64)
def error_fields(int status, str cause):
    escaped = quote(cause.strip(), UNESCAPED, errors="replace").encode()
    return (b"grpc-status", b"%d" % status), (b"grpc-message", escaped)
