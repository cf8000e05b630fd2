"""The names of the columns of a batch of decisions."""

from floorcast.features._structs cimport field_names, numbered

cdef Decision example_decision
DECISION_COLUMNS = field_names((<Decision*>numbered(&example_decision, sizeof(Decision)))[0])
