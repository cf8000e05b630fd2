from libc.stdint cimport uint32_t, uint64_t

from floorcast.pricing._ladder cimport Ladder
from floorcast.protos._wire cimport Span

cdef enum:
    NO_ARM = 0
    MODEL_ARM = 1
    CONTROL_ARM = 2
    HELD_OUT_ARM = 3
    EXPLORE_ARM = 4
    MAX_ARMS = 21
    EXPLORE_STEPS = 9

cdef double chance_among(const double* floors, double floor) noexcept
cdef double centre_among(const double* floors) noexcept


cdef class Arms:
    cdef tuple names
    cdef uint32_t salt
    cdef uint64_t draws
    cdef double control_share
    # The part of the explore arm that the budget leaves room for. The rest goes to the model.
    cdef double explore_share
    cdef double share_from_top[MAX_ARMS]
    cdef double risk[MAX_ARMS]
    cdef int objective[MAX_ARMS]
    cdef double multipliers[EXPLORE_STEPS]
    cdef double explore_from

    cdef int assign(self, const uint64_t* hashes, Span request_id) noexcept
    cdef int draw_step(self, const uint64_t* hashes, Span request_id, Span impression_id, uint64_t bidder) noexcept
    cdef double least_margin(self, double lowest, double level, double unit) noexcept
    cdef double explored_floor(
        self, int step, double floor, double lowest, double highest, double least_margin
    ) noexcept
    cdef void draw_around(
        self, double floor, double lowest, double highest, double least_margin, const Ladder* ladder, double* floors
    ) noexcept
    cdef double rung(self, int step, double middle, double lowest, double highest, const Ladder* ladder) noexcept
