"""Finds the guardrails that apply to an impression, in time that does not grow with the rules."""

import numpy as np

from floorcast.features._hasher import hash_bidder, hash_value
from floorcast.features.fields import POSITION
from floorcast.protos.floors_pb2 import Objective
from floorcast.settings.policy import RULE_FIELDS, RULE_KEYS, GuardrailSettings, Rule

from libc.math cimport isnan
from libc.stdint cimport int64_t
from libc.string cimport memset

from floorcast.features._structs cimport field_names, numbered

cnp.import_array()

cdef Guardrails example_guardrails
GUARDRAIL_KEYS = field_names((<Guardrails*>numbered(&example_guardrails, sizeof(Guardrails)))[0])
assert set(GUARDRAIL_KEYS) == {*GuardrailSettings.model_fields, "paused"}

cdef enum:
    MOST_KEYS = 16

cdef int KEYS = len(GUARDRAIL_KEYS)
assert KEYS <= MOST_KEYS and len(RULE_KEYS) <= MOST_RULE_FIELDS


class PausedRule(Rule):
    """Names the traffic of a site that the brake has paused."""


def objective_number(name):
    """An objective's value on the wire. None is OBJECTIVE_UNSPECIFIED."""
    return Objective.Value(f"OBJECTIVE_{(name or 'unspecified').upper()}")


cdef list numbers_of(section, list ladders, dict starts):
    # `off = false` is the same as silence: no rule can switch on what another has switched off.
    keys = dict(section, paused=isinstance(section, PausedRule) or None)
    keys |= {"off": section.off or None, "objective": objective_number(section.objective) or None}
    if section.ladder:
        if section.ladder not in starts:
            starts[section.ladder] = len(ladders)
            ladders += [len(section.ladder), *section.ladder]
        keys["ladder"] = starts[section.ladder]
    return [keys[name] for name in GUARDRAIL_KEYS]


cdef class GuardrailRules:
    """Of the rules that match, the last in the file that sets a key decides it.

    Row 0 holds the overall guardrails. Each rule is filed under the first field that it names.
    """

    def __init__(self, policy, paused_sites=()):
        rules = *policy.rules, *[PausedRule(**{site.column: site.value}) for site in paused_sites]
        sections, ladders, self.ladder_starts = (policy, *rules), [], {}
        self.values = np.array([numbers_of(each, ladders, self.ladder_starts) for each in sections], dtype=np.float64)
        self.ladders = np.array(ladders, dtype=np.float64)
        self.wanted = np.zeros((len(sections), len(RULE_KEYS)), dtype=np.uint64)
        self.field_count = len(RULE_KEYS) if rules else 0
        self.names_bidders = any([rule.bidder is not None for rule in policy.rules])
        for field, column in enumerate(RULE_FIELDS):
            self.fields[field] = POSITION[column]

        last_under, earlier = {}, [0]
        for number, rule in enumerate(rules, start=1):
            for field, column in enumerate(RULE_FIELDS):
                if getattr(rule, column) is not None:
                    self.wanted[number, field] = hash_value(column, getattr(rule, column))
            if rule.bidder is not None:
                self.wanted[number, len(RULE_FIELDS)] = hash_bidder(rule.bidder)
            key = next(int(hashed) for hashed in self.wanted[number] if hashed)
            earlier.append(last_under.get(key, 0))
            last_under[key] = number
        self.index = HashIndex(list(last_under))
        # For each rule the one before it under the same key; then, for each key, its last rule.
        self.links = np.array([*earlier, *last_under.values()], dtype=np.int64)

    cdef Guardrails guardrails_for(self, const uint64_t* hashes, uint64_t bidder) noexcept:
        """`bidder` is 0 for the impression's single floor."""
        cdef const double* values = <double*>cnp.PyArray_DATA(self.values)
        cdef const uint64_t* wanted = <uint64_t*>cnp.PyArray_DATA(self.wanted)
        cdef const int64_t* links = <int64_t*>cnp.PyArray_DATA(self.links)
        cdef Guardrails merged = (<const Guardrails*>values)[0]
        cdef int64_t[MOST_KEYS] decided_by
        cdef int64_t rule
        cdef uint64_t value
        cdef int field, other, key
        cdef uint64_t own[MOST_RULE_FIELDS]
        memset(decided_by, 0, sizeof(decided_by))
        for field in range(self.field_count):
            own[field] = hashes[self.fields[field]] if field < self.field_count - 1 else bidder
        for field in range(self.field_count):
            rule = self.index.find(own[field])
            rule = links[self.values.shape[0] + rule] if rule >= 0 else 0
            while rule:
                for other in range(self.field_count):
                    value = wanted[rule * self.field_count + other]
                    if value and value != own[other]:
                        break
                else:
                    for key in range(KEYS):
                        if rule > decided_by[key] and not isnan(values[rule * KEYS + key]):
                            (<double*>&merged)[key] = values[rule * KEYS + key]
                            decided_by[key] = rule
                rule = links[rule]
        return merged

    cdef Ladder ladder_of(self, const Guardrails* guardrails, double unit) noexcept:
        if isnan(guardrails.ladder):
            return Ladder(NULL, 0, unit)
        cdef const double* start = <double*>cnp.PyArray_DATA(self.ladders) + <Py_ssize_t>guardrails.ladder
        return Ladder(start + 1, <int>start[0], unit)
