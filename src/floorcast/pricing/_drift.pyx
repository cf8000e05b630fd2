"""The drift corrections, as the pricing path reads them. adaptation.py learns them."""

import numpy as np

from libc.math cimport exp2, fabs, log

from floorcast.features._structs cimport field_names, numbered

cnp.import_array()

cdef Level example_level
LEVEL_COLUMNS = field_names((<Level*>numbered(&example_level, sizeof(Level)))[0])

cdef enum:
    OVERALL = 0
    V1_SLOTS = 16384

OVERALL_KEY = OVERALL


def v1_key(slot):
    """State of version 1 knew a placement only by its slot."""
    return -1 - slot


cdef class Drift:
    """Any number of threads may read it while one replaces `levels`."""

    def __init__(self, double max_factor, double half_life_seconds):
        self.bound, self.half_life = log(max_factor), half_life_seconds
        self.levels = np.empty(0)

    @property
    def levels(self):
        """A row of LEVEL_COLUMNS for each key, in rising order."""
        return self.table

    @levels.setter
    def levels(self, levels):
        self.table = np.ascontiguousarray(levels, np.float64).reshape(-1, len(LEVEL_COLUMNS))

    cpdef double shift(self, uint64_t publisher, uint64_t placement, double now) noexcept:
        """What to add to the model's log prices."""
        if self.table.shape[0] == 0:
            return 0
        cdef const Level* own = self.find(placement_key(publisher, placement))
        if own == NULL:
            own = self.find(-1.0 - placement % V1_SLOTS)
        cdef double total = self.faded(self.find(OVERALL), now) + self.faded(own, now)
        total += self.faded(self.find(publisher_key(publisher)), now)
        return min(max(total, -self.bound), self.bound)

    cdef const Level* find(self, double key) noexcept:
        cdef const Level* first = <Level*>cnp.PyArray_DATA(self.table)
        cdef Py_ssize_t half, count = self.table.shape[0]
        while count > 1:
            half = count // 2
            first += half if first[half].key <= key else 0
            count -= half
        return first if first.key == key else NULL

    cdef double faded(self, const Level* level, double now) noexcept:
        if level == NULL or level.shift == 0:
            return 0
        # A level from the future was learned by a wrong clock, and is no fresher for that.
        return level.shift * exp2(-fabs(now - level.updated_at) / self.half_life)
