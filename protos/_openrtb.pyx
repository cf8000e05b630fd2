"""Reads and writes the messages of GetOpenRtbFloors, with none of protobuf's Python objects.

Each impression is written once. The same bytes are priced, and then echoed in the response.
"""

from floorcast.protos.floors_pb2 import REASON_NO_RATE, Impression

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport NAN
from libc.stdint cimport int32_t

from floorcast.protos._request cimport check_risk
from floorcast.protos._wire cimport (
    FIXED64, SIZED, VARINT, Entry, Span, advance, put_bytes, put_number, put_size,
)

# More than the bytes of a tag with a size or a number.
cdef enum:
    FIELD_BYTES = 16

# For each part of an Impression, such as `user`: its number, and those of its own fields by name.
cdef dict PARTS = {
    part.name: (part.number, {field.name: field.number for field in part.message_type.fields})
    for part in Impression.DESCRIPTOR.fields
    if part.message_type
}
cdef int NO_RATE = REASON_NO_RATE


cdef class Writer:
    cdef bytearray buffer
    cdef Py_ssize_t size

    def __cinit__(self):
        self.buffer = bytearray()

    cdef char* room_for(self, Py_ssize_t more) except NULL:
        if self.size + more + FIELD_BYTES > len(self.buffer):
            PyByteArray_Resize(self.buffer, self.size + more + 16 * FIELD_BYTES + self.size // 2)
        return PyByteArray_AS_STRING(self.buffer) + self.size

    cdef void move_to(self, char* end) noexcept:
        self.size = end - PyByteArray_AS_STRING(self.buffer)

    cdef Span written(self) noexcept:
        return Span(PyByteArray_AS_STRING(self.buffer), self.size)

    cdef sized(self, int field, Span content):
        self.move_to(put_bytes(self.room_for(content.size), field, content))

    cdef text(self, int field, str text):
        cdef Span content
        content.data = PyUnicode_AsUTF8AndSize(text, &content.size)
        self.sized(field, content)

    cdef number(self, int field, double number):
        self.move_to(put_number(self.room_for(0), field, number))

    cdef integer(self, int field, size_t integer):
        self.move_to(put_size(put_size(self.room_for(FIELD_BYTES), field << 3 | VARINT), integer))

    cdef part(self, str name, dict values):
        cdef Writer inner = Writer.__new__(Writer)
        cdef dict numbers
        number, numbers = PARTS[name]
        for key, value in values.items():
            if value is True:
                inner.integer(numbers[key], 1)
            elif value:
                inner.text(numbers[key], value)
        self.sized(number, inner.written())

    cdef bytes finish(self):
        return PyByteArray_AS_STRING(self.buffer)[:self.size]


cdef class OpenRtbRequest:
    """A GetOpenRtbFloorsRequest. Raises RequestError."""

    cdef readonly bytes bid_request
    cdef readonly int auction
    cdef int objective
    cdef double risk
    cdef bint has_risk, dry_run

    def __init__(self, bytes message not None):
        cdef Span rest = Span(message, len(message)), json = Span(message, 0)
        cdef Entry entry
        while advance(&rest, &entry):
            if entry.tag == 1 << 3 | SIZED:
                json = entry.content
            elif entry.tag == 2 << 3 | VARINT:
                self.auction = <int32_t>entry.integer
            elif entry.tag == 3 << 3 | FIXED64:
                self.risk, self.has_risk = entry.number, True
            elif entry.tag == 4 << 3 | VARINT:
                self.objective = <int32_t>entry.integer
            elif entry.tag == 5 << 3 | VARINT:
                self.dry_run = entry.integer != 0
        if self.has_risk:
            check_risk(self.risk)
        self.bid_request = json.data[:json.size]

    def native(self, str id, int auction, str currency, list impressions):
        """A GetFloorsRequest on the same terms, for impressions from `write_impression`."""
        cdef Writer out = Writer.__new__(Writer)
        out.text(1, id)
        out.integer(2, auction)
        out.number(3, self.risk if self.has_risk else NAN)
        out.text(4, currency)
        out.integer(6, self.objective)
        out.integer(7, self.dry_run)
        return b"".join([out.finish(), *impressions])


def write_visit(dict user, dict page, str referrer):
    """The fields that the impressions of one bid request share."""
    cdef Writer out = Writer.__new__(Writer)
    out.part("user", user)
    out.part("page", page)
    if referrer:
        out.part("context", {"referrer": referrer})
    return out.finish()


def write_impression(bytes visit, str id, dict placement, floor):
    """One of the `impressions`, which are field 5 of a native request and of the response."""
    cdef Writer own = Writer.__new__(Writer), out = Writer.__new__(Writer)
    own.text(1, id)
    own.part("placement", placement)
    if floor is not None:
        own.number(7, floor)
        own.number(8, floor)
    out.move_to(put_size(put_size(out.room_for(0), 5 << 3 | SIZED), own.size + len(visit)))
    return b"".join((out.finish(), own.finish(), visit))


def write_unpriced_floor(str impression_id, double floor):
    """The Floor of an impression whose currency has no rate."""
    cdef Writer out = Writer.__new__(Writer)
    out.text(1, impression_id)
    out.number(2, floor)
    out.integer(5, NO_RATE)
    return out.finish()


def write_openrtb_response(str id, list floors, list currencies, list impressions, list answers):
    """`answers` pairs each GetFloorsResponse with the places in `floors` that it fills."""
    cdef Writer out = Writer.__new__(Writer)
    cdef Span rest, version = Span(NULL, 0)
    cdef Entry entry
    cdef bytes response, floor
    for response, places in answers:
        rest, place = Span(response, len(response)), iter(places)
        while advance(&rest, &entry):
            if entry.tag == 2 << 3 | SIZED:
                floors[next(place)] = entry.content.data[:entry.content.size]
            elif entry.tag == 3 << 3 | SIZED:
                version = entry.content
    out.text(1, id)
    for floor in floors:
        out.sized(2, Span(floor, len(floor)))
    out.sized(3, version)
    for currency in currencies:
        out.text(4, currency)
    return b"".join([out.finish(), *impressions])
