cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint64_t


cdef packed struct Slot:
    uint64_t key
    int32_t position


cdef class HashIndex:
    cdef Slot* slots
    cdef uint64_t mask

    cdef inline int32_t find(self, uint64_t key) noexcept nogil:
        """The key's position among the keys given, or -1."""
        cdef uint64_t slot = key & self.mask
        while self.slots[slot].position >= 0 and self.slots[slot].key != key:
            slot = (slot + 1) & self.mask
        return self.slots[slot].position


cdef class Vocabulary:
    cdef readonly tuple columns
    cdef readonly cnp.ndarray keys
    cdef cnp.ndarray positions
    cdef HashIndex index

    cpdef cnp.ndarray encode(self, cnp.ndarray hashes)
