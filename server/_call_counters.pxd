from libc.stdint cimport int64_t

cdef enum:
    STATUS_COUNT = 17
    LATENCY_BOUND_COUNT = 14


cdef class CallCounters:
    cdef readonly int64_t statuses[STATUS_COUNT]
    cdef readonly int64_t latencies[LATENCY_BOUND_COUNT + 1]
    cdef readonly double seconds

    cdef void count_answer(self, double seconds) noexcept
