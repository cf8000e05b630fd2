"""From hashes to embedding indices."""

import numpy as np

from floorcast.features.fields import FIELDS, POSITION

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memset

cnp.import_array()

cdef Py_ssize_t FIELD_COUNT = len(FIELDS)


cdef class HashIndex:
    """A fixed set of distinct 64-bit hashes, in an open-addressed table at most half full."""

    def __cinit__(self, keys):
        cdef cnp.ndarray array = np.ascontiguousarray(keys, dtype=np.uint64)
        cdef const uint64_t* key = <uint64_t*>cnp.PyArray_DATA(array)
        cdef uint64_t slot
        cdef int32_t position
        self.mask = (2 << len(array).bit_length()) - 1
        self.slots = <Slot*>PyMem_Malloc((self.mask + 1) * sizeof(Slot))
        if self.slots == NULL:
            raise MemoryError
        memset(self.slots, 0xFF, (self.mask + 1) * sizeof(Slot))
        for position in range(len(array)):
            slot = key[position] & self.mask
            while self.slots[slot].position >= 0:
                slot = (slot + 1) & self.mask
            self.slots[slot] = Slot(key[position], position)

    def __dealloc__(self):
        PyMem_Free(self.slots)


cdef class Vocabulary:
    """The fields that a model reads, and the hashes of the values that it knows.

    Index `i` is the rare token of `columns[i]`. The known values follow, in the order of `keys`.
    """

    def __init__(self, columns, keys):
        self.columns = tuple(columns)
        self.keys = np.asarray(keys, dtype=np.uint64)
        self.positions = np.array([POSITION[column] for column in columns], dtype=np.int64)
        self.index = HashIndex(self.keys)

    def __len__(self):
        return len(self.columns) + len(self.keys)

    cpdef cnp.ndarray encode(self, cnp.ndarray hashes):
        """Indices, [rows, columns], for the hashes of every field, [rows, fields]."""
        if not (
            cnp.PyArray_TYPE(hashes) == cnp.NPY_UINT64
            and cnp.PyArray_IS_C_CONTIGUOUS(hashes)
            and hashes.ndim == 2
            and hashes.shape[1] == FIELD_COUNT
        ):
            raise ValueError("expected a contiguous uint64 array with a column for each field")
        cdef Py_ssize_t row, column, columns = len(self.columns)
        cdef cnp.npy_intp[2] shape = [hashes.shape[0], columns]
        cdef cnp.ndarray ids = cnp.PyArray_EMPTY(2, shape, cnp.NPY_INT32, 0)
        cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(ids)
        cdef const uint64_t* hashed = <uint64_t*>cnp.PyArray_DATA(hashes)
        cdef const int64_t* positions = <int64_t*>cnp.PyArray_DATA(self.positions)
        cdef int32_t found
        for row in range(shape[0]):
            for column in range(columns):
                found = self.index.find(hashed[row * FIELD_COUNT + positions[column]])
                out[row * columns + column] = column if found < 0 else columns + found
        return ids
