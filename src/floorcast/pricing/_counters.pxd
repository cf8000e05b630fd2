cimport numpy as cnp

from floorcast.features._vocabulary cimport Vocabulary
from floorcast.pricing._priced cimport PricedCounts
from floorcast.protos._decision cimport Decision


cdef class PricingCounters:
    cdef readonly cnp.ndarray reasons
    cdef readonly cnp.ndarray floors
    cdef readonly cnp.ndarray unseen
    cdef readonly cnp.ndarray looked_up
    cdef readonly double floor_sum
    cdef readonly PricedCounts priced

    cdef void count_decision(self, const Decision* decision, double unit) noexcept
    cdef void count_ids(self, Vocabulary vocabulary, cnp.ndarray ids) noexcept
