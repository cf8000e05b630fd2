cimport cython
from libc.stdint cimport uint64_t

from floorcast.features._vocabulary cimport HashIndex

cdef enum:
    MOST_CELL_FIELDS = 4


# What the climb says of one part's floor in one cell. See `Floors`, in model_store/climb.py.
cdef struct Hold:
    double home
    double lowest
    double highest
    double step
    double kept
    # The price level of the cell, in the caller's currency.
    double level
    # Whether the network chooses the floor, and whether the cell keeps the publisher's floors.
    double modelled
    double held_out
    # Whether it is that of a bidder with a part of its own.
    double own


cdef Hold NO_HOLD

cdef double moved(double floor, double multiple, double level) noexcept nogil


@cython.final
cdef class HeldFloors:
    cdef HashIndex cells, parts
    cdef int fields[MOST_CELL_FIELDS]
    cdef int field_count
    cdef const double[:, :, ::1] holds

    cdef int cell_of(self, const uint64_t* hashes) noexcept
    cdef Hold hold_for(self, int cell, uint64_t bidder, double rate) noexcept
