"""Checks the Bid messages of a batch of outcomes, and spells them for the log."""

from floorcast.errors import RequestError

from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.math cimport NAN, isnan

from floorcast.features._hasher cimport hash_of_bidder
from floorcast.protos._json cimport put_decimal, put_escaped, put_key
from floorcast.protos._request cimport check_bidder, check_price
from floorcast.protos._wire cimport FIXED64, SIZED, Entry, advance

# Tags, as in floors.proto.
cdef enum:
    NAME = 1 << 3 | SIZED
    FLOOR = 2 << 3 | FIXED64
    PRICE = 3 << 3 | FIXED64
    CENTRE = 4 << 3 | FIXED64

cdef uint64_t NO_NAME = hash_of_bidder(b"", 0)


cdef class Bids:
    """Those of all the outcomes, end to end."""

    def __dealloc__(self):
        PyMem_Free(self.entries)

    cdef int add(self, Span message, Py_ssize_t first, Py_ssize_t row, Py_ssize_t limit) except -1:
        """Add one of an outcome whose bids start at `first`."""
        cdef Bid bid = Bid(Span(NULL, 0), 0, NAN, NAN, NAN)
        cdef bint has_floor = False, has_price = False, has_centre = False
        cdef Py_ssize_t at, number = self.count - first
        cdef Entry entry
        while advance(&message, &entry):
            if entry.tag == NAME:
                bid.name = entry.content
            elif entry.tag == FLOOR:
                bid.floor, has_floor = entry.number, True
            elif entry.tag == PRICE:
                bid.price, has_price = entry.number, True
            elif entry.tag == CENTRE:
                bid.centre, has_centre = entry.number, True
        check_bidder(bid.name, number + 1, limit, "outcomes[{}]", row, "bids")
        if has_floor:
            check_price(bid.floor, "outcomes[{}]", row, "bids.floor")
        if has_price:
            check_price(bid.price, "outcomes[{}]", row, "bids.price")
        if has_centre:
            check_price(bid.centre, "outcomes[{}]", row, "bids.explore_centre")
        bid.hashed = hash_of_bidder(bid.name.data, bid.name.size)
        if bid.hashed == NO_NAME:
            raise RequestError(f"outcomes[{row}].bids[{number}].bidder: is required")
        for at in range(first, self.count):
            if self.entries[at].hashed == bid.hashed:
                raise RequestError(
                    f"outcomes[{row}].bids[{number}].bidder: is named twice; report its highest bid"
                )
        cdef Bid* grown
        if self.count == self.room:
            grown = <Bid*>PyMem_Realloc(self.entries, (2 * self.room + 64) * sizeof(Bid))
            if grown == NULL:
                raise MemoryError
            self.entries, self.room = grown, 2 * self.room + 64
        self.entries[self.count] = bid
        self.count += 1
        return 0

    cdef char* put_json(self, char* out, Py_ssize_t first, Py_ssize_t end) except NULL:
        cdef const Bid* bid
        cdef Py_ssize_t at
        for at in range(first, end):
            bid = &self.entries[at]
            out = put_key(out, b',"bids":[{"bidder":"' if at == first else b',{"bidder":"')
            out = put_key(put_escaped(out, bid.name.data, bid.name.size), b'"')
            if not isnan(bid.floor):
                out = put_decimal(put_key(out, b',"floor":'), bid.floor)
            if not isnan(bid.price):
                out = put_decimal(put_key(out, b',"price":'), bid.price)
            if not isnan(bid.centre):
                out = put_decimal(put_key(out, b',"centre":'), bid.centre)
            out = put_key(out, b"}]" if at == end - 1 else b"}")
        return out
