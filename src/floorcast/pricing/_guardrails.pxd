cimport numpy as cnp
from libc.stdint cimport uint64_t

from floorcast.features._vocabulary cimport HashIndex
from floorcast.pricing._ladder cimport Ladder


# The settings that apply to one impression, in the gateway's currency. NaN means not set.
cdef struct Guardrails:
    double off
    # Set by the brake, and by no setting.
    double paused
    double min_floor
    double max_floor
    double max_step
    double default_floor
    double risk
    double max_risk
    double objective
    double soft_floor_quantile
    # Where its steps are among those of all the rules.
    double ladder


cdef enum:
    MOST_RULE_FIELDS = 8


cdef class GuardrailRules:
    cdef cnp.ndarray values
    cdef cnp.ndarray wanted
    cdef cnp.ndarray links
    # Each ladder as its number of steps, and then the steps.
    cdef cnp.ndarray ladders
    # Where each distinct ladder starts in that array.
    cdef dict ladder_starts
    cdef HashIndex index
    cdef int fields[MOST_RULE_FIELDS]
    cdef int field_count
    cdef bint names_bidders

    cdef Guardrails guardrails_for(self, const uint64_t* hashes, uint64_t bidder) noexcept
    cdef Ladder ladder_of(self, const Guardrails* guardrails, double unit) noexcept
