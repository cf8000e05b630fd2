"""Writes GetFloors calls from the columns of a log, and reads their answers into an array.

Protobuf's Python objects would cost several times what the gateway spends on each row. The field
numbers here are those of floors.proto.
"""

from floorcast.errors import FloorcastError
from floorcast.protos._wire import wire_numbers
from floorcast.features.fields import FIELDS, POSITION

from libc.math cimport floor, isnan
from libc.stdint cimport int64_t, uint32_t

from floorcast.features._hasher cimport Numbers
from floorcast.protos._wire cimport (
    FIXED64, SIZED, VARINT, Entry, Span, advance, put_bytes, put_number, put_size, text_of,
)
from floorcast.protos._decision cimport Decision

cdef enum:
    MAX_FIELDS = 64
    # More than the bytes of the tags and sizes around a text, and than those of all the numbers.
    TEXT_BYTES = 16
    NUMBER_BYTES = 80


cdef struct Column:
    int outer
    int inner
    const char* text
    const uint32_t* sizes


def write_impressions(list texts, const double[:, ::1] numbers):
    """Each row as the `impressions` field of a request, from `texts_of` and `numbers_of`."""
    cdef Column columns[MAX_FIELDS]
    cdef const uint32_t[::1] sizes
    cdef Py_ssize_t row, at, room = NUMBER_BYTES
    for at, (name, joined, own_sizes) in enumerate(texts):
        sizes = own_sizes
        outer, inner = wire_numbers(FIELDS[POSITION[name]].proto_path)
        columns[at] = Column(outer, inner, <bytes>joined, &sizes[0])
        room += TEXT_BYTES + own_sizes.max()

    # A message's size goes before it, so each is written further on and then moved back.
    cdef bytearray buffer = bytearray(room + 3 * TEXT_BYTES)
    cdef char* start = buffer
    cdef char* out
    cdef Span text
    cdef list written = []
    for row in range(numbers.shape[0]):
        out = start + TEXT_BYTES
        for at in range(len(texts)):
            text = Span(columns[at].text, columns[at].sizes[row])
            columns[at].text += text.size
            if text.size:
                out = wrap(out, columns[at].outer, put_bytes(out + TEXT_BYTES, columns[at].inner, text))
        out = wrap(start, 5, put_numbers(out, <const Numbers*>&numbers[row, 0]))
        written.append(start[:out - start])
    return written


cdef inline char* wrap(char* out, int field, char* end) noexcept:
    """Make a field at `out` of the message that was written from TEXT_BYTES past it to `end`."""
    return put_bytes(out, field, Span(out + TEXT_BYTES, end - out - TEXT_BYTES))


cdef char* put_numbers(char* out, const Numbers* numbers) noexcept:
    cdef char* seconds = out + 2 * TEXT_BYTES
    if not isnan(numbers.timestamp):
        seconds[0] = 1 << 3 | VARINT
        seconds = put_size(seconds + 1, <int64_t>floor(numbers.timestamp))
        out = wrap(out, 5, wrap(out + TEXT_BYTES, 2, seconds))
    if numbers.header_bid:
        out = wrap(out, 6, put_number(out + TEXT_BYTES, 2, numbers.header_bid))
    out = put_number(out, 7, numbers.current_floor)
    out = put_number(out, 8, numbers.min_floor)
    return put_number(out, 9, numbers.probe_floor)


def read_answers(bytes message, double[:, ::1] decisions):
    """Fill in a row of DECISION_COLUMNS for each floor of a response, and return its model version."""
    cdef Span rest = Span(message, len(message))
    cdef Entry entry
    cdef Py_ssize_t row = 0
    cdef str version = ""
    while advance(&rest, &entry):
        if entry.tag == 2 << 3 | SIZED:
            if row < decisions.shape[0]:
                read_floor(entry.content, <Decision*>&decisions[row, 0])
            row += 1
        elif entry.tag == 3 << 3 | SIZED:
            version = text_of(entry.content)
    if row != decisions.shape[0]:
        raise FloorcastError(f"the gateway gave {row} floors for {decisions.shape[0]} impressions")
    return version


cdef int read_floor(Span rest, Decision* decision) except -1:
    cdef Entry entry
    decision.reason = 0
    while advance(&rest, &entry):
        if entry.tag == 2 << 3 | FIXED64:
            decision.floor = entry.number
        elif entry.tag == 3 << 3 | FIXED64:
            decision.failure_rate = entry.number
        elif entry.tag == 4 << 3 | FIXED64:
            decision.expected_revenue = entry.number
        elif entry.tag == 5 << 3 | VARINT:
            decision.reason = entry.integer
        elif entry.tag == 8 << 3 | FIXED64:
            decision.soft_floor = entry.number
        elif entry.tag == 9 << 3 | FIXED64:
            decision.shadow_floor = entry.number
        elif entry.tag == 10 << 3 | FIXED64:
            decision.failure_rate_at_probe = entry.number
    return 0
