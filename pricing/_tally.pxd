cimport numpy as cnp

from floorcast.features._vocabulary cimport Vocabulary
from floorcast.pricing._policy cimport Answer


cdef class Tally:
    cdef readonly cnp.ndarray reasons
    cdef readonly cnp.ndarray floors
    cdef readonly cnp.ndarray unseen
    cdef readonly cnp.ndarray looked_up
    cdef readonly double floor_sum

    cdef void count_answer(self, const Answer* answer, double unit) noexcept
    cdef void count_ids(self, Vocabulary vocabulary, cnp.ndarray ids) noexcept
