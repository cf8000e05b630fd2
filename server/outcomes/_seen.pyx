"""A table of keys, in buckets that each forget their oldest."""

import numpy as np

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memmove

# A key's lowest bit says whether its impression sold.
cdef uint64_t SOLD = 1


def new_rows(const uint64_t[:, ::1] buckets, const uint64_t[::1] keys, const unsigned char[::1] sold):
    """The rows that are no retry. A sale that follows a report of no sale is new."""
    cdef Py_ssize_t row, count = 0
    cdef int64_t[::1] rows = np.empty(len(keys), np.int64)
    # The batch's own keys, in a table that is at most half full.
    cdef uint64_t[::1] own = np.zeros(2 * len(keys) + 1, np.uint64)
    cdef uint64_t key, slot, bucket
    cdef bint seen
    for row in range(len(keys)):
        key, seen = keys[row] & ~SOLD | sold[row], False
        if keys[row]:
            bucket = (key >> 1) % buckets.shape[0]
            for slot in range(<uint64_t>buckets.shape[1]):
                seen |= buckets[bucket, slot] == key or buckets[bucket, slot] == key | SOLD
            slot = (key >> 1) % own.shape[0]
            while own[slot] and own[slot] | SOLD != key | SOLD:
                slot = (slot + 1) % own.shape[0]
            seen |= own[slot] >= key
            own[slot] = max(own[slot], key)
        rows[count] = row
        count += not seen
    return np.asarray(rows)[:count]


def remember(uint64_t[:, ::1] buckets, const uint64_t[::1] keys, const unsigned char[::1] sold):
    cdef Py_ssize_t row
    cdef uint64_t* bucket
    for row in range(len(keys)):
        if keys[row]:
            bucket = &buckets[(keys[row] >> 1) % buckets.shape[0], 0]
            memmove(bucket + 1, bucket, (buckets.shape[1] - 1) * sizeof(uint64_t))
            bucket[0] = keys[row] & ~SOLD | sold[row]
