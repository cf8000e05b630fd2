cimport numpy as cnp
from libc.stdint cimport uint64_t

from floorcast.features._vocabulary cimport HashIndex


# The settings that apply to one impression, in the gateway's currency. NaN means not set.
cdef struct Guardrails:
    double off
    double min_floor
    double max_floor
    double max_step
    double default_floor
    double risk
    double max_risk
    double objective
    double soft_floor_quantile


cdef enum:
    MOST_RULE_FIELDS = 8


cdef class GuardrailRules:
    cdef cnp.ndarray values
    cdef cnp.ndarray wanted
    cdef cnp.ndarray links
    cdef HashIndex index
    cdef int fields[MOST_RULE_FIELDS]
    cdef int field_count

    cdef Guardrails guardrails_for(self, const uint64_t* hashes) noexcept
