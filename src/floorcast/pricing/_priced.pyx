"""What has been priced, against which reports are checked."""

import numpy as np

from libc.math cimport NAN, isnan

cnp.import_array()

# The start of 2100. No outcome may be later.
cdef double LATEST_SECONDS = 4_102_444_800


cdef class PricedCounts:
    """Counts by the hour of the impression's timestamp, and by arm."""

    def __init__(self):
        self.tables, self.hour, self.latest = {}, NAN, NAN

    cdef int count(self, const Decision* decision, tuple arms, bint dry_run, double when) except -1:
        if not (self.hour <= when < self.hour + 3600 and arms is self.arms):
            if not 0 <= when < LATEST_SECONDS:
                return 0
            hour = when // 3600 * 3600
            table = self.tables.get((hour, arms))
            if table is None:
                table = np.zeros((len(arms) + 1, 3))
                self.tables[hour, arms] = table
            self.hour, self.arms, self.table = hour, arms, table
        cdef double* counts = <double*>cnp.PyArray_DATA(self.table)
        counts += 3 * (len(arms) if dry_run else <int>decision.arm)
        counts[0] += 1
        if not isnan(decision.failure_rate):
            counts[1] += 1
            counts[2] += decision.failure_rate
        self.total, self.latest = self.total + 1, when
        return 0

    def take(self):
        """The counts since the last call, as (hour, arm, counts). A dry run's arm is None.

        The counts are of impressions, of those with a failure rate, and the sum of those rates.
        """
        tables, self.tables, self.hour = self.tables, {}, NAN
        return [
            (int(hour), arm if arm is None else arm.decode(), counts)
            for (hour, arms), table in tables.items()
            for arm, counts in zip((*arms, None), table)
            if counts[0]
        ]
