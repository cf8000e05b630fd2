"""Running counts of what was answered, cheap enough to keep for every impression."""

import numpy as np

from floorcast.features.fields import FIELDS
from floorcast.protos.floors_pb2 import Reason

from libc.stdint cimport int32_t, int64_t

cnp.import_array()

cdef enum:
    BOUND_COUNT = 12

FLOOR_BOUNDS = (0, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50)
cdef double BOUNDS[BOUND_COUNT]
BOUNDS = FLOOR_BOUNDS


cdef inline int64_t* counts(cnp.ndarray array) noexcept:
    return <int64_t*>cnp.PyArray_DATA(array)


cdef class PricingCounters:
    """`reasons` is indexed by Reason, and `unseen` and `looked_up` by position in FIELDS.

    `floors[i]` counts the floors in (FLOOR_BOUNDS[i - 1], FLOOR_BOUNDS[i]], in the gateway's
    currency, and its last entry the rest.
    """

    def __init__(self):
        self.priced = PricedCounts()
        self.reasons = np.zeros(max(Reason.values()) + 1, dtype=np.int64)
        self.floors = np.zeros(BOUND_COUNT + 1, dtype=np.int64)
        self.unseen = np.zeros(len(FIELDS), dtype=np.int64)
        self.looked_up = np.zeros(len(FIELDS), dtype=np.int64)

    cdef void count_decision(self, const Decision* decision, double unit) noexcept:
        cdef double floor = decision.floor / unit
        cdef int bound, bucket = 0
        for bound in range(BOUND_COUNT):
            bucket += floor > BOUNDS[bound]
        counts(self.reasons)[<int>decision.reason] += 1
        counts(self.floors)[bucket] += 1
        self.floor_sum += floor

    cdef void count_ids(self, Vocabulary vocabulary, cnp.ndarray ids) noexcept:
        cdef const int32_t* values = <int32_t*>cnp.PyArray_DATA(ids)
        cdef Py_ssize_t row, column, field, rows = ids.shape[0], columns = ids.shape[1]
        for column in range(columns):
            field = counts(vocabulary.positions)[column]
            counts(self.looked_up)[field] += rows
            for row in range(rows):
                counts(self.unseen)[field] += values[row * columns + column] == column
