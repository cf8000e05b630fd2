"""Checks and hashes a serialised GetFloorsRequest.

It reads the wire format in place, because visiting the fields through protobuf's Python objects
would take longer than all the rest of pricing an impression.
"""

from floorcast.errors import RequestError
from floorcast.features.fields import FIELDS, POSITION, TEXT_FIELDS
from floorcast.protos.floors_pb2 import Impression

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport NAN, fmax
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from floorcast.features._hasher cimport Numbers, hash_of_absent, hash_text

# A tag is a field's number and its wire type, as in floors.proto.
cdef enum:
    VARINT = 0
    FIXED64 = 1
    SIZED = 2
    FIXED32 = 5
    TAGS = 256
    ID = 1 << 3 | SIZED
    AUCTION = 2 << 3 | VARINT
    RISK = 3 << 3 | FIXED64
    CURRENCY = 4 << 3 | SIZED
    IMPRESSION = 5 << 3 | SIZED
    OBJECTIVE = 6 << 3 | VARINT
    DRY_RUN = 7 << 3 | VARINT
    USER = 2 << 3 | SIZED
    CONTEXT = 5 << 3 | SIZED
    HEADER_BID = 6 << 3 | SIZED
    CURRENT_FLOOR = 7 << 3 | FIXED64
    MIN_FLOOR = 8 << 3 | FIXED64
    PROBE_FLOOR = 9 << 3 | FIXED64
    LIMIT_TRACKING = 8 << 3 | VARINT
    TIMESTAMP = 2 << 3 | SIZED
    SECONDS = 1 << 3 | VARINT
    BID_PRICE = 2 << 3 | FIXED64

MAX_PRICE = 1e12
cdef double PRICE_LIMIT = MAX_PRICE
cdef int USER_ID = POSITION["user_id"]
# One more than the position of the text field at [tag in the impression][tag in that message].
cdef char TEXT_FIELD[TAGS][TAGS]
cdef bint HAS_TEXT[TAGS]


cdef struct Entry:
    uint64_t tag
    uint64_t integer
    double number
    Span content


cdef class Request:
    def __dealloc__(self):
        PyMem_Free(self.impression_ids)


cpdef Request read_request(bytes message, Py_ssize_t max_impressions, Py_ssize_t max_field_bytes):
    """The request in `message`. Raises RequestError, naming the field, if it is invalid."""
    cdef Request request = Request.__new__(Request)
    cdef Span whole = Span(message, len(message)), rest = whole
    cdef Entry entry
    cdef Py_ssize_t count = 0
    cdef bint has_risk = False
    request.message, request.risk, request.currency = message, NAN, ""
    try:
        while advance(&rest, &entry):
            if entry.tag == IMPRESSION:
                count += 1
            elif entry.tag == ID:
                request.id = checked_id(entry.content, max_field_bytes, -1)
            elif entry.tag == AUCTION:
                request.auction = <int32_t>entry.integer
            elif entry.tag == RISK:
                request.risk, has_risk = entry.number, True
            elif entry.tag == CURRENCY:
                request.currency = entry.content.data[:entry.content.size].decode()
            elif entry.tag == OBJECTIVE:
                request.objective = <int32_t>entry.integer
            elif entry.tag == DRY_RUN:
                request.dry_run = entry.integer != 0

        if not 1 <= request.auction <= 2:
            raise RequestError("auction: must be AUCTION_FIRST_PRICE or AUCTION_SECOND_PRICE")
        if not 0 <= request.objective <= 2:
            raise RequestError("objective: must be OBJECTIVE_RISK or OBJECTIVE_REVENUE")
        if has_risk and not 0 < request.risk < 1:
            raise RequestError(f"risk: must be above 0 and below 1, not {request.risk}")
        if count > max_impressions:
            raise RequestError(f"impressions: {count} is more than the limit of {max_impressions}")

        request.impressions = Impressions.__new__(Impressions, count)
        request.impression_ids = <Span*>PyMem_Malloc(count * sizeof(Span))
        if request.impression_ids == NULL:
            raise MemoryError
        rest, count = whole, 0
        while advance(&rest, &entry):
            if entry.tag == IMPRESSION:
                read_impression(request, count, entry.content, max_field_bytes)
                count += 1
    except UnicodeDecodeError:
        raise RequestError("request: holds text that is not UTF-8") from None
    return request


cdef int read_impression(Request request, Py_ssize_t row, Span rest, Py_ssize_t limit) except -1:
    cdef uint64_t* hashes = request.impressions.hashes_of(row)
    cdef Numbers* numbers = request.impressions.numbers_of(row)
    cdef Entry entry, inner
    cdef bint limit_tracking = False
    cdef int field
    request.impression_ids[row] = Span(NULL, 0)
    while advance(&rest, &entry):
        if entry.tag == ID:
            request.impression_ids[row] = checked_id(entry.content, limit, row)
        elif entry.tag == CURRENT_FLOOR:
            numbers.current_floor = checked_price(entry.number, row, "current_floor")
        elif entry.tag == MIN_FLOOR:
            numbers.min_floor = checked_price(entry.number, row, "min_floor")
        elif entry.tag == PROBE_FLOOR:
            numbers.probe_floor = checked_price(entry.number, row, "probe_floor")
        elif entry.tag == HEADER_BID:
            while advance(&entry.content, &inner):
                if inner.tag == BID_PRICE:
                    checked_price(inner.number, row, "header_bids.price")
                    numbers.header_bid = fmax(numbers.header_bid, inner.number)
        elif entry.tag < TAGS and HAS_TEXT[entry.tag]:
            while advance(&entry.content, &inner):
                field = TEXT_FIELD[entry.tag][inner.tag] - 1 if inner.tag < TAGS else -1
                if field >= 0:
                    if inner.content.size > limit:
                        raise too_long(f"impressions[{row}].{FIELDS[field].proto_path}", limit)
                    hashes[field] = hash_text(field, inner.content.data, inner.content.size)
                elif entry.tag == USER and inner.tag == LIMIT_TRACKING:
                    limit_tracking = inner.integer != 0
                elif entry.tag == CONTEXT and inner.tag == TIMESTAMP:
                    numbers.timestamp = read_seconds(inner.content)
    if limit_tracking:
        hashes[USER_ID] = hash_of_absent(USER_ID)
    return 0


cdef double read_seconds(Span rest) except? -1:
    cdef Entry entry
    cdef int64_t seconds = 0
    while advance(&rest, &entry):
        if entry.tag == SECONDS:
            seconds = <int64_t>entry.integer
    return seconds


cdef inline double checked_price(double price, Py_ssize_t row, str name) except -1:
    if not 0 <= price <= PRICE_LIMIT:
        raise RequestError(
            f"impressions[{row}].{name}: must be a price from 0 to {MAX_PRICE:g}, not {price}"
        )
    return price


cdef Span checked_id(Span text, Py_ssize_t limit, Py_ssize_t row) except *:
    if text.size > limit:
        raise too_long("id" if row < 0 else f"impressions[{row}].id", limit)
    text.data[:text.size].decode()  # It goes back in the response, which must stay valid.
    return text


cdef too_long(str name, Py_ssize_t limit):
    return RequestError(f"{name}: is longer than the limit of {limit} bytes")


cdef inline int advance(Span* rest, Entry* entry) except -1:
    """Take the next field off the front of a message. Returns 0 at its end."""
    if rest.size == 0:
        return 0
    cdef uint64_t size
    take_varint(rest, &entry.tag)
    if entry.tag & 7 == VARINT:
        take_varint(rest, &entry.integer)
        return 1
    if entry.tag & 7 == SIZED:
        take_varint(rest, &size)
    elif entry.tag & 7 == FIXED64:
        size = 8
    elif entry.tag & 7 == FIXED32:
        size = 4
    else:
        return malformed()
    if size > <uint64_t>rest.size:
        return malformed()
    if entry.tag & 7 == FIXED64:
        memcpy(&entry.number, rest.data, 8)
    entry.content = Span(rest.data, size)
    rest.data += size
    rest.size -= size
    return 1


cdef inline int take_varint(Span* rest, uint64_t* value) except -1:
    cdef unsigned char byte
    cdef int shift = 0
    value[0] = 0
    while rest.size and shift < 64:
        byte = rest.data[0]
        rest.data += 1
        rest.size -= 1
        value[0] |= <uint64_t>(byte & 0x7F) << shift
        if byte < 0x80:
            return 0
        shift += 7
    return malformed()


cdef int malformed() except -1:
    raise RequestError("request: is not a valid protobuf message")


cdef fill_tables():
    cdef int outer_tag, inner_tag
    for position, field in enumerate(TEXT_FIELDS):
        outer_name, inner_name = field.proto_path.split(".")
        outer = Impression.DESCRIPTOR.fields_by_name[outer_name]
        outer_tag = outer.number << 3 | SIZED
        inner_tag = outer.message_type.fields_by_name[inner_name].number << 3 | SIZED
        assert outer_tag < TAGS and inner_tag < TAGS
        HAS_TEXT[outer_tag] = True
        TEXT_FIELD[outer_tag][inner_tag] = position + 1


fill_tables()
