"""The previous value of each key, in bounded memory."""

import numpy as np

from libc.math cimport NAN
from libc.stdint cimport uint64_t


cdef class Lags:
    """A key is a hash, or 0 for none. It is forgotten when another key takes its slot."""

    cdef uint64_t[::1] keys
    cdef double[::1] values

    def __init__(self, Py_ssize_t slots):
        if slots < 1:
            raise ValueError("there must be a slot")
        self.keys = np.zeros(slots, np.uint64)
        self.values = np.zeros(slots)

    def swap(self, const uint64_t[::1] keys, const double[::1] values):
        """Store each row's value, and return the one that its key had before, or NaN."""
        if keys.shape[0] != values.shape[0]:
            raise ValueError("each value needs a key")
        previous = np.empty(keys.shape[0])
        cdef double[::1] out = previous
        cdef Py_ssize_t row
        cdef uint64_t slot, slots = self.keys.shape[0]
        with nogil:
            for row in range(keys.shape[0]):
                out[row] = NAN
                if keys[row]:
                    slot = keys[row] % slots
                    if self.keys[slot] == keys[row]:
                        out[row] = self.values[slot]
                    self.keys[slot], self.values[slot] = keys[row], values[row]
        return previous
