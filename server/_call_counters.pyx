"""Running counts of one method's requests, cheap enough to keep for every call."""

LATENCY_BOUNDS = (25e-6, 5e-5, 1e-4, 25e-5, 5e-4, 1e-3, 25e-4, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.5, 2)
cdef double BOUNDS[LATENCY_BOUND_COUNT]
BOUNDS = LATENCY_BOUNDS


cdef class CallCounters:
    """`statuses` is indexed by status code. `latencies` and `seconds` cover status OK alone."""

    cdef void count_answer(self, double seconds) noexcept:
        cdef int bound, bucket = 0
        for bound in range(LATENCY_BOUND_COUNT):
            bucket += seconds > BOUNDS[bound]
        self.statuses[0] += 1
        self.latencies[bucket] += 1
        self.seconds += seconds
