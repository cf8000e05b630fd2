"""Finds an impression's cell, and what the climb holds its floors at."""

import numpy as np

from floorcast.features._hasher import hash_bidder
from floorcast.features.fields import POSITION

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY

from floorcast.features._murmur cimport avalanche
from floorcast.features._structs cimport field_names, numbered

cnp.import_array()

cdef Hold example_hold
HOLD_KEYS = field_names((<Hold*>numbered(&example_hold, sizeof(Hold)))[0])

NO_HOLD = Hold(home=1, lowest=0, highest=INFINITY, step=0, kept=1, level=0, modelled=1, held_out=0, own=0)

# Multiples of a floor near zero would go nowhere, so a move is of at least this share of the level.
cdef double LEAST_BASE = 0.4
LEAST_BASE_SHARE = LEAST_BASE


cdef double moved(double floor, double multiple, double level) noexcept nogil:
    return floor * min(multiple, 1.0) + max(multiple - 1, 0.0) * max(floor, LEAST_BASE * level)


@cython.ufunc
cdef double moved_floor(double floor, double multiple, double level) noexcept nogil:
    return moved(floor, multiple, level)


cdef inline uint64_t key_of(const uint64_t* hashes, const int* fields, int count) noexcept:
    cdef uint64_t key = 0
    cdef int at
    for at in range(count):
        key = avalanche(key + hashes[fields[at]])
    return key


def cell_keys(const uint64_t[:, ::1] hashes, columns):
    """For each impression, the key of the cell that its values in these columns make."""
    cdef const int[::1] fields = np.array([*(POSITION[name] for name in columns), 0], np.intc)
    cdef uint64_t[::1] keys = np.empty(hashes.shape[0], np.uint64)
    cdef Py_ssize_t row
    for row in range(hashes.shape[0]):
        keys[row] = key_of(&hashes[row, 0], &fields[0], fields.shape[0] - 1)
    return np.asarray(keys)


@cython.final
cdef class HeldFloors:
    def __init__(self, climb):
        cells, floors = climb.cells, climb.floors
        shape = len(cells.keys) + 1, len(climb.parts.names)
        if floors.homes.shape != shape or len(cells.fields) > MOST_CELL_FIELDS:
            raise ValueError("the climb's floors are not those of its cells and bidders")
        self.cells, self.field_count = HashIndex(cells.keys), len(cells.fields)
        self.parts = HashIndex([hash_bidder(str(name)) for name in climb.parts.names[1:]])
        for at, name in enumerate(cells.fields):
            self.fields[<int>at] = POSITION[name]
        columns = {
            "home": floors.homes, "lowest": floors.lowest, "highest": floors.highest, "step": floors.steps,
            "kept": cells.kept[:, None], "level": cells.levels[:, None], "held_out": cells.held_out[:, None],
            "modelled": climb.parts.modelled, "own": np.arange(shape[1]) > 0,
        }
        self.holds = np.stack([np.broadcast_to(columns[name], shape) for name in HOLD_KEYS], 2).astype(float, "C")

    cdef int cell_of(self, const uint64_t* hashes) noexcept:
        cdef int cell = self.cells.find(key_of(hashes, self.fields, self.field_count))
        return cell if cell >= 0 else self.holds.shape[0] - 1

    cdef Hold hold_for(self, int cell, uint64_t bidder, double rate) noexcept:
        """`bidder` is 0 for the single floor, which an unknown bidder shares."""
        cdef Hold hold = (<const Hold*>&self.holds[cell, self.parts.find(bidder) + 1 if bidder else 0, 0])[0]
        hold.level /= rate
        return hold
