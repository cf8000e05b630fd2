"""Serialises a GetFloorsResponse without making a Python object for each floor."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memcpy

from floorcast.protos._request cimport next_bidder
from floorcast.protos._wire cimport Span, put_bytes, put_number, put_size

# More than the bytes of a Floor's numbers, arm, tags and sizes.
cdef enum:
    FLOOR_BYTES = 144
    BIDDER_BYTES = 48
    SIZE_BYTES = 5


cdef inline char* put_floor(char* out, Span impression_id, const Decision* decision, bytes arm) noexcept:
    out = put_bytes(out, 1, impression_id)
    out = put_number(out, 2, decision.floor)
    out = put_number(out, 3, decision.failure_rate)
    out = put_number(out, 4, decision.expected_revenue)
    out[0] = 5 << 3
    out = put_size(out + 1, <size_t>decision.reason)
    out = put_bytes(out, 6, Span(arm, len(arm)))
    out = put_number(out, 7, decision.floor_probability)
    out = put_number(out, 8, decision.soft_floor)
    out = put_number(out, 9, decision.shadow_floor)
    out = put_number(out, 10, decision.failure_rate_at_probe)
    return put_number(out, 12, decision.explore_centre)


cdef inline char* put_bidder_floor(char* out, Span name, const BidderDecision* decision) noexcept:
    cdef char* start = out + 1 + SIZE_BYTES
    cdef char* end = put_number(put_bytes(start, 1, name), 2, decision.floor)
    end = put_number(put_number(end, 3, decision.shadow_floor), 4, decision.explore_centre)
    return put_bytes(out, 11, Span(start, end - start))


cdef bytes write_response(
    FloorsRequest request, const Decision* decisions, const BidderDecision* bidders, tuple arm_names, bytes ending
):
    """`bidders` has one for each that is named, and `ending` the model version and currency."""
    cdef Py_ssize_t named = request.impressions.named_bidders
    cdef Span rest, name
    cdef Py_ssize_t row, count = request.impressions.count
    # Every id and name that is echoed came from the request, so the request's size covers them all.
    cdef char* start = <char*>PyMem_Malloc(
        len(request.message) + (count + 1) * FLOOR_BYTES + named * BIDDER_BYTES + len(ending)
    )
    if start == NULL:
        raise MemoryError
    cdef char* out = put_bytes(start, 1, request.id)
    cdef char* floor
    cdef char* end
    for row in range(count):
        # A floor's size goes before it, so write it further on and then move it back.
        floor = out + 1 + SIZE_BYTES
        end = put_floor(
            floor, request.impression_ids[row], decisions + row, arm_names[<int>decisions[row].arm]
        )
        rest = request.impression_messages[row]
        while named and next_bidder(&rest, &name):
            end = put_bidder_floor(end, name, bidders)
            bidders += 1
        out = put_bytes(out, 2, Span(floor, end - floor))
    memcpy(out, <const char*>ending, len(ending))
    try:
        return start[:out - start + len(ending)]
    finally:
        PyMem_Free(start)
