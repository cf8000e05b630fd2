cimport numpy as cnp

from floorcast.protos._decision cimport Decision


cdef class PricedCounts:
    cdef readonly long long total
    # The timestamp of the last impression.
    cdef readonly double latest
    cdef dict tables
    cdef tuple arms
    cdef double hour
    cdef cnp.ndarray table

    cdef int count(self, const Decision* decision, tuple arms, bint dry_run, double when) except -1
