"""Checks and hashes a serialised GetFloorsRequest.

It reads the wire format in place, because visiting the fields through protobuf's Python objects
would take longer than all the rest of pricing an impression.
"""

from floorcast.auction import HIGHEST_PRICE, MOST_BIDDERS
from floorcast.errors import RequestError
from floorcast.protos._wire import wire_numbers
from floorcast.features.fields import FIELDS, POSITION, TEXT_FIELDS

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport NAN, fmax, isnan
from libc.stdint cimport int32_t, int64_t, uint64_t

from floorcast.features._hasher cimport Numbers, hash_of_absent, hash_text
from floorcast.protos._wire cimport FIXED64, VARINT, text_of

# Tags, as in floors.proto.
cdef enum:
    TAGS = 256
    MAX_FIELDS = 64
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

NOT_UTF8 = "request: holds text that is not UTF-8"
cdef double PRICE_LIMIT = HIGHEST_PRICE
cdef int BIDDER_LIMIT = MOST_BIDDERS
cdef int USER_ID = POSITION["user_id"]
cdef int TEXT_FIELD_COUNT = len(TEXT_FIELDS)
assert TEXT_FIELD_COUNT <= MAX_FIELDS
# One more than the position of the text field at [tag in the impression][tag in that message].
cdef char TEXT_FIELD[TAGS][TAGS]
cdef bint HAS_TEXT[TAGS]


cdef class FloorsRequest:
    def __dealloc__(self):
        PyMem_Free(self.impression_ids)


cpdef FloorsRequest read_request(bytes message, Py_ssize_t max_impressions, Py_ssize_t max_field_bytes):
    """The request in `message`. Raises RequestError, naming the field, if it is invalid."""
    cdef FloorsRequest request = FloorsRequest.__new__(FloorsRequest)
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
                request.id = entry.content
            elif entry.tag == AUCTION:
                request.auction = <int32_t>entry.integer
            elif entry.tag == RISK:
                request.risk, has_risk = entry.number, True
            elif entry.tag == CURRENCY:
                request.currency = text_of(entry.content)
            elif entry.tag == OBJECTIVE:
                request.objective = <int32_t>entry.integer
            elif entry.tag == DRY_RUN:
                request.dry_run = entry.integer != 0

        check_id(request.id, max_field_bytes, "", 0)
        check_auction(request.auction)
        if not 0 <= request.objective <= 2:
            raise RequestError("objective: must be OBJECTIVE_RISK or OBJECTIVE_REVENUE")
        if has_risk:
            check_risk(request.risk)
        if count > max_impressions:
            raise RequestError(f"impressions: {count} is more than the limit of {max_impressions}")

        request.impressions = Impressions.__new__(Impressions, count)
        request.impression_ids = <Span*>PyMem_Malloc(2 * count * sizeof(Span))
        if request.impression_ids == NULL:
            raise MemoryError
        request.impression_messages = request.impression_ids + count
        rest, count = whole, 0
        while advance(&rest, &entry):
            if entry.tag == IMPRESSION:
                request.impression_messages[count] = entry.content
                request.impression_ids[count] = read_impression(
                    entry.content, request.impressions, count, max_field_bytes, "impressions[{}]"
                )
                count += 1
    except UnicodeDecodeError:
        raise RequestError(NOT_UTF8) from None
    return request


cdef Span read_impression(
    Span rest, Impressions impressions, Py_ssize_t row, Py_ssize_t limit, str place
) except *:
    """Hash an Impression into a row, and return its id. Errors name `place.format(row)`.

    As in protobuf, a field's last value counts, so only that is checked, and parts are merged.
    """
    cdef uint64_t* hashes = impressions.hashes_of(row)
    cdef Numbers* numbers = impressions.numbers_of(row)
    cdef Span impression_id = Span(NULL, 0)
    cdef Span texts[MAX_FIELDS]
    cdef Entry entry, inner
    cdef bint limit_tracking = False
    cdef bint has_current = False, has_minimum = False, has_probe = False
    cdef double bid
    cdef int field, bidders = 0
    for field in range(TEXT_FIELD_COUNT):
        texts[field].data = NULL
    while advance(&rest, &entry):
        if entry.tag == ID:
            impression_id = entry.content
        elif entry.tag == CURRENT_FLOOR:
            numbers.current_floor, has_current = entry.number, True
        elif entry.tag == MIN_FLOOR:
            numbers.min_floor, has_minimum = entry.number, True
        elif entry.tag == PROBE_FLOOR:
            numbers.probe_floor, has_probe = entry.number, True
        elif entry.tag == HEADER_BID:
            bid = 0
            while advance(&entry.content, &inner):
                if inner.tag == BID_PRICE:
                    bid = inner.number
            check_price(bid, place, row, "header_bids.price")
            numbers.header_bid = fmax(numbers.header_bid, bid)
        elif entry.tag == BIDDER:
            bidders += 1
            check_bidder(entry.content, bidders, limit, place, row, "bidders")
        elif entry.tag < TAGS and HAS_TEXT[entry.tag]:
            while advance(&entry.content, &inner):
                field = TEXT_FIELD[entry.tag][inner.tag] - 1 if inner.tag < TAGS else -1
                if field >= 0:
                    texts[field] = inner.content
                elif entry.tag == USER and inner.tag == LIMIT_TRACKING:
                    limit_tracking = inner.integer != 0
                elif entry.tag == CONTEXT and inner.tag == TIMESTAMP:
                    merge_timestamp(inner.content, numbers)

    impressions.named_bidders += bidders
    if impression_id.data != NULL:
        check_id(impression_id, limit, place, row)
    if has_current:
        check_price(numbers.current_floor, place, row, "current_floor")
    if has_minimum:
        check_price(numbers.min_floor, place, row, "min_floor")
    if has_probe:
        check_price(numbers.probe_floor, place, row, "probe_floor")
    for field in range(TEXT_FIELD_COUNT):
        if texts[field].data != NULL:
            if texts[field].size > limit:
                raise too_long(f"{place.format(row)}.{FIELDS[field].proto_path}", limit)
            hashes[field] = hash_text(field, texts[field].data, texts[field].size)
    if limit_tracking:
        hashes[USER_ID] = hash_of_absent(USER_ID)
    return impression_id


cdef int merge_timestamp(Span rest, Numbers* numbers) except -1:
    cdef Entry entry
    cdef int64_t seconds = 0
    if isnan(numbers.timestamp):
        numbers.timestamp = 0
    while advance(&rest, &entry):
        if entry.tag == SECONDS:
            seconds = <int64_t>entry.integer
            numbers.timestamp = seconds
    return 0


cdef int check_risk(double risk) except -1:
    if not 0 < risk < 1:
        raise RequestError(f"risk: must be above 0 and below 1, not {risk}")
    return 0


cdef int check_auction(int auction) except -1:
    if not 1 <= auction <= 2:
        raise RequestError("auction: must be AUCTION_FIRST_PRICE or AUCTION_SECOND_PRICE")
    return 0


cdef int check_price(double price, str place, Py_ssize_t row, str name) except -1:
    if not 0 <= price <= PRICE_LIMIT:
        raise RequestError(
            f"{place.format(row)}.{name}: must be a price from 0 to {HIGHEST_PRICE:g}, not {price}"
        )
    return 0


cdef int check_id(Span text, Py_ssize_t limit, str place, Py_ssize_t row) except -1:
    if text.size > limit:
        raise too_long(f"{place.format(row)}.id" if place else "id", limit)
    text_of(text)  # It goes back in the response, which must stay valid.
    return 0


cdef int check_bidder(
    Span name, int number, Py_ssize_t limit, str place, Py_ssize_t row, str field
) except -1:
    cdef Py_ssize_t index
    cdef char seen = 0
    if number > BIDDER_LIMIT:
        raise RequestError(f"{place.format(row)}.{field}: has more than the limit of {MOST_BIDDERS}")
    if name.size > limit:
        raise too_long(f"{place.format(row)}.{field}[{number - 1}]", limit)
    for index in range(name.size):
        seen |= name.data[index]
    if seen & 0x80:
        text_of(name)
    return 0


cdef too_long(str name, Py_ssize_t limit):
    return RequestError(f"{name}: is longer than the limit of {limit} bytes")


cdef fill_tables():
    cdef int outer_tag, inner_tag
    for position, field in enumerate(TEXT_FIELDS):
        outer_tag, inner_tag = [number << 3 | SIZED for number in wire_numbers(field.proto_path)]
        assert outer_tag < TAGS and inner_tag < TAGS
        HAS_TEXT[outer_tag] = True
        TEXT_FIELD[outer_tag][inner_tag] = position + 1


fill_tables()
