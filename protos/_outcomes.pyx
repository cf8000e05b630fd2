"""Checks a serialised ReportOutcomesRequest, hashes its impressions and spells it as log lines."""

import numpy as np

from floorcast.auction import range_fault, sale_faults
from floorcast.errors import RequestError
from floorcast.features.fields import POSITION, TEXT_FIELDS, Spelling
from floorcast.protos._request import NOT_UTF8
from floorcast.protos._wire import wire_numbers
from floorcast.protos.floors_pb2 import Outcome

cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcmp

from floorcast.features._hasher cimport Impressions, hash_of_absent
from floorcast.features._murmur cimport avalanche, murmur3
from floorcast.features._urls cimport PublicUrl, public_url
from floorcast.protos._bids cimport Bids
from floorcast.protos._json cimport ESCAPED_BYTES, NUMBER_BYTES, put_decimal, put_escaped, put_key, put_time
from floorcast.protos._request cimport check_auction, read_impression, too_long
from floorcast.protos._wire cimport FIXED64, SIZED, VARINT, Entry, Span, advance, text_of

cnp.import_array()

# Tags, as in floors.proto.
cdef enum:
    TAGS = 128
    AUCTION = 1 << 3 | VARINT
    CURRENCY = 2 << 3 | SIZED
    OUTCOME = 3 << 3 | SIZED
    IMPRESSION = 1 << 3 | SIZED
    SOLD = 3 << 3 | VARINT
    BID = 12 << 3 | SIZED
    CONTEXT = 5 << 3 | SIZED
    HEADER_BID = 6 << 3 | SIZED
    TIMESTAMP = 2 << 3 | SIZED
    SECONDS = 1 << 3 | VARINT
    NANOS = 2 << 3 | VARINT
    BID_PRICE = 2 << 3 | FIXED64

cdef enum:
    MAX_TEXTS = 32
    # More than a bid's keys and numbers.
    BID_BYTES = 64 + 3 * NUMBER_BYTES
    # Other threads get the GIL after this many outcomes.
    ROWS_AT_ONCE = 256

# The start of 2100.
cdef int64_t LATEST_SECONDS = 4_102_444_800

# An Outcome's own fields are named as the log's columns are.
OWN_NUMBERS = [field for field in Outcome.DESCRIPTOR.fields if field.type == field.TYPE_DOUBLE]
OWN_TEXTS = [field for field in Outcome.DESCRIPTOR.fields if field.type == field.TYPE_STRING]
cdef list NUMBERS = [field.name for field in OWN_NUMBERS] + ["current_floor", "min_floor"]
cdef list TEXTS = [each.column for each in TEXT_FIELDS] + [each.name for each in OWN_TEXTS] + ["impression_id"]
cdef list NUMBER_KEYS = [f',"{name}":'.encode() for name in NUMBERS]
cdef list TEXT_KEYS = [f',"{name}":"'.encode() for name in TEXTS]
cdef Py_ssize_t NUMBER_COUNT = len(NUMBERS), TEXT_COUNT = len(TEXTS)
cdef Py_ssize_t LINE_BYTES = len(b"".join(NUMBER_KEYS + TEXT_KEYS)) + NUMBER_BYTES * (NUMBER_COUNT + 5)
cdef int FLOOR = NUMBERS.index("floor"), CENTRE = NUMBERS.index("explore_centre")
cdef int PROBABILITY = NUMBERS.index("floor_probability")
cdef int CURRENT_FLOOR = NUMBERS.index("current_floor"), MIN_FLOOR = NUMBERS.index("min_floor")
cdef int REQUEST_ID = TEXTS.index("request_id"), IMPRESSION_ID = TEXTS.index("impression_id")
cdef int ARM = TEXTS.index("arm"), USER_ID = POSITION["user_id"]
cdef int PUBLISHER = POSITION["publisher_id"], DOMAIN = POSITION["domain"]
# One more than the column of each tag: in an Outcome, and in each part of its impression.
cdef char OWN_COLUMN[TAGS]
cdef char PART_COLUMN[TAGS][TAGS]
cdef bint IS_PART[TAGS]
cdef bint IS_URL[MAX_TEXTS]


cdef struct Row:
    Span whole
    Span texts[MAX_TEXTS]
    Py_ssize_t first_bid, end_of_bids
    bint dated
    int64_t seconds
    int32_t nanos


cdef class OutcomeBatch:
    """Raises RequestError, naming the field, unless every outcome is valid."""

    cdef readonly int auction
    cdef readonly str currency
    cdef readonly Impressions impressions
    # For each of the log's columns of numbers, an array in which NaN is absent.
    cdef readonly dict numbers
    cdef readonly cnp.ndarray sold
    # Whether its floor was drawn at random, and it does not say around what.
    cdef readonly cnp.ndarray lacks_centre
    # Whether a bidder was told another floor than the outcome's. Its `floor` is then the lowest.
    cdef readonly cnp.ndarray by_bidder
    # What a retry has in common with the first report, or 0 if it lacks an id.
    cdef readonly cnp.ndarray keys
    cdef double[:, ::1] cells
    # What the rows point into.
    cdef bytes message
    cdef list joined
    cdef Row* rows
    cdef Bids bids

    def __init__(self, bytes message, Py_ssize_t max_outcomes, Py_ssize_t max_field_bytes):
        cdef Span rest = Span(message, len(message))
        cdef Entry entry
        cdef Py_ssize_t count = 0
        self.message, self.joined, self.currency = message, [], ""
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

        self.rows = <Row*>PyMem_Calloc(count + 1, sizeof(Row))
        if self.rows == NULL:
            raise MemoryError
        self.impressions = Impressions(count)
        self.cells = cells = np.full((NUMBER_COUNT, count), np.nan)
        self.numbers = dict(zip(NUMBERS, cells))
        self.sold, self.lacks_centre, self.by_bidder = np.zeros((3, count), bool)
        self.bids = Bids()
        self.keys = np.zeros(count, np.uint64)
        rest, count = Span(message, len(message)), 0
        try:
            while advance(&rest, &entry):
                if entry.tag == OUTCOME:
                    self.read_outcome(entry.content, count, max_field_bytes)
                    count += 1
                    share_the_gil(count)
        except UnicodeDecodeError:
            raise RequestError(NOT_UTF8) from None
        self.check_numbers()
        self.numbers["price"][~self.sold] = np.nan
        for count in range(count):
            self.take_lowest_floor(count)
            self.check_centres(count)

    def __dealloc__(self):
        PyMem_Free(self.rows)

    def ids(self, Py_ssize_t row):
        """The request's id and the impression's, by which state of version 1 knows a retry."""
        cdef Span* texts = self.rows[row].texts
        return [text_of(texts[at]) if texts[at].size else "" for at in (REQUEST_ID, IMPRESSION_ID)]

    def lines(self, const int64_t[::1] rows, bytes opening, double now):
        """These rows as JSON Lines, without what is private. Each line starts with `opening`."""
        cdef Py_ssize_t index, room = 1 + len(rows) * (len(opening) + LINE_BYTES)
        for index in range(len(rows)):
            # An empty header bid takes two bytes, and is written in four.
            room += ESCAPED_BYTES * self.rows[rows[index]].whole.size
            room += BID_BYTES * (self.rows[rows[index]].end_of_bids - self.rows[rows[index]].first_bid)
        cdef char* start = <char*>PyMem_Malloc(room)
        cdef char* out = start
        if start == NULL:
            raise MemoryError
        try:
            for index in range(len(rows)):
                out = self.put_row(put_key(out, opening), rows[index], now)
                share_the_gil(index + 1)
            return start[:out - start]
        finally:
            PyMem_Free(start)

    cdef int read_outcome(self, Span rest, Py_ssize_t index, Py_ssize_t limit) except -1:
        cdef Row* row = &self.rows[index]
        cdef Entry entry
        cdef int column
        cdef Span impression = Span(NULL, 0)
        cdef bytearray parts = None
        row.whole, row.first_bid = rest, self.bids.count
        while advance(&rest, &entry):
            column = OWN_COLUMN[entry.tag] - 1 if entry.tag < TAGS else -1
            if entry.tag == IMPRESSION and not impression.size:
                impression = entry.content
            elif entry.tag == IMPRESSION:
                # Protobuf merges a message that comes in parts, as if they were end to end.
                if parts is None:
                    parts = bytearray(impression.data[:impression.size])
                    self.joined.append(parts)
                parts.extend(entry.content.data[:entry.content.size])
                impression = Span(parts, len(parts))
            elif entry.tag == BID:
                self.bids.add(entry.content, row.first_bid, index, limit)
            elif entry.tag == SOLD:
                (<char*>cnp.PyArray_DATA(self.sold))[index] = entry.integer != 0
            elif column >= 0 and entry.tag & 7 == FIXED64:
                self.cells[column, index] = INFINITY if isnan(entry.number) else entry.number
            elif column >= 0:
                if entry.content.size > limit:
                    raise too_long(f"outcomes[{index}].{TEXTS[column]}", limit)
                row.texts[column] = entry.content
        row.end_of_bids = self.bids.count
        row.texts[IMPRESSION_ID] = read_impression(
            impression, self.impressions, index, limit, "outcomes[{}].impression"
        )
        note_texts(impression, row)
        if not (0 <= row.seconds < LATEST_SECONDS and 0 <= row.nanos < 1_000_000_000):
            raise RequestError(
                f"outcomes[{index}].impression.context.timestamp: must be a time from 1970 to 2099"
            )
        for column in range(TEXT_COUNT):
            check_utf8(row.texts[column])

        cdef const uint64_t* hashes = self.impressions.hashes_of(index)
        if hashes[USER_ID] == hash_of_absent(USER_ID):
            row.texts[USER_ID].size = 0  # As under limit_tracking.
        self.cells[CURRENT_FLOOR, index] = self.impressions.numbers_of(index).current_floor
        self.cells[MIN_FLOOR, index] = self.impressions.numbers_of(index).min_floor
        (<uint64_t*>cnp.PyArray_DATA(self.keys))[index] = key_of(row, hashes, self.auction)
        return 0

    cdef int check_numbers(self) except -1:
        numbers = self.numbers
        faults = [range_fault(field.name, numbers[field.name]) for field in OWN_NUMBERS]
        for name, rows, cause in faults + sale_faults(numbers["floor"], self.sold, numbers["price"]):
            if rows.any():
                value = numbers[name][rows.argmax()]
                shown = "an absent value" if isnan(value) else "this" if value == INFINITY else value
                raise RequestError(f"outcomes[{rows.argmax()}].{name}: {shown} {cause}")
        return 0

    cdef void take_lowest_floor(self, Py_ssize_t index) noexcept:
        cdef double stated = self.cells[FLOOR, index], lowest = INFINITY
        cdef Py_ssize_t at
        for at in range(self.rows[index].first_bid, self.rows[index].end_of_bids):
            if isnan(self.bids.entries[at].floor):
                self.bids.entries[at].floor = stated
            elif self.bids.entries[at].floor != stated:
                (<char*>cnp.PyArray_DATA(self.by_bidder))[index] = True
            self.cells[FLOOR, index] = lowest = min(lowest, self.bids.entries[at].floor)

    cdef void check_centres(self, Py_ssize_t index) noexcept:
        """Keep only the centres of the floors that were used, and note a draw that has none."""
        cdef const Row* row = &self.rows[index]
        cdef Py_ssize_t at
        if (<char*>cnp.PyArray_DATA(self.by_bidder))[index]:
            # The outcome's own centre is that of the single floor, which these bidders did not get.
            self.cells[CENTRE, index] = NAN
        if not (row.texts[ARM].size == 7 and memcmp(row.texts[ARM].data, b"explore", 7) == 0):
            return
        # A floor that was certain to be drawn is the only one that the limits left, and has no centre.
        cdef bint lacks = isnan(self.cells[CENTRE, index]) and self.cells[PROBABILITY, index] != 1
        for at in range(row.first_bid, row.end_of_bids):
            lacks = lacks and isnan(self.bids.entries[at].centre)
        (<char*>cnp.PyArray_DATA(self.lacks_centre))[index] = lacks

    cdef char* put_row(self, char* out, Py_ssize_t index, double now) except NULL:
        cdef const Row* row = &self.rows[index]
        cdef Span text
        cdef PublicUrl url
        cdef int column
        out = put_key(out, b',"timestamp":"')
        if row.dated:
            out = put_time(out, row.seconds, row.nanos // 1000)
        else:
            out = put_time(out, <int64_t>now, <int64_t>(now % 1 * 1e6))
        out = put_key(out, b'","sold":true' if (<char*>cnp.PyArray_DATA(self.sold))[index] else b'","sold":false')
        for column in range(NUMBER_COUNT):
            if not isnan(self.cells[column, index]):
                out = put_decimal(put_key(out, NUMBER_KEYS[column]), self.cells[column, index])
        for column in range(TEXT_COUNT):
            text = row.texts[column]
            if text.size:
                url = public_url(text.data, text.size) if IS_URL[column] else PublicUrl(0, 0, text.size)
                out = put_escaped(put_key(out, TEXT_KEYS[column]), text.data, url.scheme_end)
                out = put_key(put_escaped(out, text.data + url.host_start, url.end - url.host_start), b'"')
        out = self.bids.put_json(out, row.first_bid, row.end_of_bids)
        return put_key(put_header_bids(out, row.whole), b"}\n")


cdef inline void share_the_gil(Py_ssize_t done) noexcept:
    if done % ROWS_AT_ONCE == 0:
        with nogil:
            pass


cdef inline int check_utf8(Span text) except -1:
    cdef char seen = 0
    cdef Py_ssize_t index
    for index in range(text.size):
        seen |= text.data[index]
    if seen & 0x80:
        text_of(text)
    return 0


cdef int note_texts(Span rest, Row* row) except -1:
    """Note where an Impression's texts are, and its exact time."""
    cdef Entry part, entry, inner
    while advance(&rest, &part):
        while part.tag < TAGS and IS_PART[part.tag] and advance(&part.content, &entry):
            if entry.tag < TAGS and PART_COLUMN[part.tag][entry.tag]:
                row.texts[PART_COLUMN[part.tag][entry.tag] - 1] = entry.content
            elif part.tag == CONTEXT and entry.tag == TIMESTAMP:
                row.dated = True
                while advance(&entry.content, &inner):
                    if inner.tag == SECONDS:
                        row.seconds = <int64_t>inner.integer
                    elif inner.tag == NANOS:
                        row.nanos = <int32_t>inner.integer
    return 0


cdef char* put_header_bids(char* out, Span outcome) except NULL:
    cdef Entry impression, bid, entry
    cdef const char* start = out
    cdef double price
    while advance(&outcome, &impression):
        while impression.tag == IMPRESSION and advance(&impression.content, &bid):
            if bid.tag == HEADER_BID:
                price = 0
                while advance(&bid.content, &entry):
                    if entry.tag == BID_PRICE:
                        price = entry.number
                out = put_decimal(put_key(out, b',"header_bids":"' if out == start else b"|"), price)
    return out if out == start else put_key(out, b'"')


cdef uint64_t key_of(const Row* row, const uint64_t* hashes, int auction) noexcept:
    cdef Span request = row.texts[REQUEST_ID], impression = row.texts[IMPRESSION_ID]
    if not (request.size and impression.size):
        return 0
    cdef uint64_t key = hashes[DOMAIN if hashes[PUBLISHER] == hash_of_absent(PUBLISHER) else PUBLISHER]
    key = avalanche(key + murmur3(request.data, request.size, auction))
    return avalanche(key + murmur3(impression.data, impression.size, auction))


cdef fill_tables():
    cdef int part, tag, column
    assert TEXT_COUNT <= MAX_TEXTS
    for column, field in enumerate(TEXT_FIELDS):
        part, tag = [number << 3 | SIZED for number in wire_numbers(field.proto_path)]
        assert part < TAGS and tag < TAGS
        IS_PART[part], IS_URL[column] = True, field.spelling is Spelling.URL
        PART_COLUMN[part][tag] = column + 1
    for fields, names, kind in ((OWN_NUMBERS, NUMBERS, FIXED64), (OWN_TEXTS, TEXTS, SIZED)):
        for field in fields:
            tag = field.number << 3 | kind
            assert tag < TAGS
            OWN_COLUMN[tag] = names.index(field.name) + 1


fill_tables()
