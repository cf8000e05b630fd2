"""Checks a serialised ReportOutcomesRequest, hashes its impressions and spells it as log rows."""

from floorcast.errors import RequestError
from floorcast.protos._request import MAX_PRICE, NOT_UTF8
from floorcast.protos.floors_pb2 import Outcome

from libc.stdint cimport int32_t

from floorcast.features._hasher cimport Impressions
from floorcast.protos._request cimport check_auction, read_impression, too_long
from floorcast.protos._wire cimport FIXED64, SIZED, VARINT, Entry, Span, advance, text_of

# Tags, as in floors.proto.
cdef enum:
    AUCTION = 1 << 3 | VARINT
    CURRENCY = 2 << 3 | SIZED
    OUTCOME = 3 << 3 | SIZED
    IMPRESSION = 1 << 3 | SIZED
    SOLD = 3 << 3 | VARINT

# An Outcome's other fields are named as the log's columns are.
cdef dict NUMBERS = {
    field.number << 3 | FIXED64: field.name
    for field in Outcome.DESCRIPTOR.fields
    if field.type == field.TYPE_DOUBLE
}
cdef dict TEXTS = {
    field.number << 3 | SIZED: field.name
    for field in Outcome.DESCRIPTOR.fields
    if field.type == field.TYPE_STRING
}
# The start of 2100.
cdef long long LATEST_SECONDS = 4_102_444_800


cdef class OutcomeBatch:
    """An iterator, so that other threads get their turns while a large batch is read.

    Each outcome comes as a dict of the log's columns, and fills its row of `impressions`. The
    timestamp is seconds and nanoseconds. Raises RequestError, naming the field.
    """

    cdef readonly int auction
    cdef readonly str currency
    cdef readonly Impressions impressions
    cdef bytes message
    cdef Span rest
    cdef Py_ssize_t row, max_field_bytes

    def __init__(self, bytes message, Py_ssize_t max_outcomes, Py_ssize_t max_field_bytes):
        cdef Span rest = Span(message, len(message))
        cdef Entry entry
        cdef Py_ssize_t count = 0
        self.message, self.rest, self.currency = message, rest, ""
        self.max_field_bytes = max_field_bytes
        while advance(&rest, &entry):
            if entry.tag == OUTCOME:
                count += 1
            elif entry.tag == AUCTION:
                self.auction = <int32_t>entry.integer
            elif entry.tag == CURRENCY:
                self.currency = entry.content.data[:entry.content.size].decode("utf-8", "replace")
        check_auction(self.auction)
        if count > max_outcomes:
            raise RequestError(f"outcomes: {count} is more than the limit of {max_outcomes}")
        self.impressions = Impressions(count)

    def __iter__(self):
        return self

    def __next__(self):
        cdef Entry entry
        while advance(&self.rest, &entry):
            if entry.tag == OUTCOME:
                self.row += 1
                try:
                    return self.read_outcome(entry.content, self.row - 1)
                except UnicodeDecodeError:
                    raise RequestError(NOT_UTF8) from None
        raise StopIteration

    cdef dict read_outcome(self, Span rest, Py_ssize_t row):
        cdef dict columns = {"sold": False}
        cdef Py_ssize_t limit = self.max_field_bytes
        cdef Entry entry
        while advance(&rest, &entry):
            if entry.tag == IMPRESSION:
                read_impression(
                    entry.content, self.impressions, row, limit, "outcomes[{}].impression", columns
                )
            elif entry.tag == SOLD:
                columns["sold"] = entry.integer != 0
            elif name := NUMBERS.get(entry.tag):
                highest = 1 if name == "floor_probability" else MAX_PRICE
                if not 0 <= entry.number <= highest:
                    raise RequestError(
                        f"outcomes[{row}].{name}: must be from 0 to {highest:g}, not {entry.number}"
                    )
                columns[name] = entry.number
            elif name := TEXTS.get(entry.tag):
                if entry.content.size > limit:
                    raise too_long(f"outcomes[{row}].{name}", limit)
                columns[name] = text_of(entry.content)
        if fault := fault_in(columns):
            raise RequestError(f"outcomes[{row}].{fault}")
        return columns


cdef str fault_in(dict columns):
    if "floor" not in columns:
        return "floor: is required; send 0 if there was none"
    if columns["sold"] and "price" not in columns:
        return "price: is required, since the impression sold"
    if not columns["sold"] and columns.get("price"):
        return "price: must be absent, since the impression did not sell"
    seconds, nanos = columns.get("timestamp", (0, 0))
    if not (0 <= seconds < LATEST_SECONDS and 0 <= nanos < 1_000_000_000):
        return "impression.context.timestamp: must be a time from 1970 to 2099"
    return None
