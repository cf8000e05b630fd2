"""Each case's arm, its current floors, and the floor that an explored one was drawn around.

An event shows only the group that its auction drew. The others show in other auctions of the same
ad unit under the same file.
"""

from collections import defaultdict
from collections.abc import Hashable
from statistics import median

from floorcast.ingest.prebid.cases import Case
from floorcast.ingest.prebid.units import FormatFloors

# Fewer exploring groups than this do not show where their middle is.
STEPS_FOR_A_CENTRE = 4
# By arm and step, the floors that were seen under each value of the page's fields.
ByGroup = dict[tuple[str, str], dict[bytes, set[FormatFloors]]]


def lowest(floors: FormatFloors | None) -> float | None:
    return min((floor for floor in floors or () if floor is not None), default=None)


class Experiment:
    def __init__(self, cases: list[Case], floors: list[FormatFloors | None]) -> None:
        self._by_bidder = {
            case.source.group.digest for case in cases if case.source.group and case.unit.by_bidder
        }
        self._fetching = {case.seen.host for case in cases if case.source.fetched}
        # For each file and ad unit, and for each of its bidders if the file tells them apart.
        self._floors: dict[tuple[str, Hashable], ByGroup] = defaultdict(
            lambda: defaultdict(lambda: defaultdict(set))
        )
        for case, own in zip(cases, floors, strict=True):
            if own and (group := case.source.group) and case.source.applied:
                for bidder, its_floors in {None: own, **self._told(case)}.items():
                    unit = self._floors[group.digest, (case.ad_unit(), bidder)]
                    unit[group.arm, group.step][case.page_fields].add(its_floors)
        # The files and arms whose floors were seen to depend on the page's fields.
        self._by_page_fields = {
            (digest, arm)
            for (digest, _), groups in self._floors.items()
            for (arm, _), seen in groups.items()
            if len(set().union(*seen.values())) > 1
        }

    def _told(self, case: Case) -> dict[str | None, FormatFloors]:
        if not (case.source.group and case.source.group.digest in self._by_bidder):
            return {}
        told = ((each.bidder, each.told(applied=True)) for each in case.unit.requests)
        return {
            bidder: (floor,) for bidder, floor in sorted(told, key=lambda x: -(x[1] or 0)) if bidder
        }

    def bidders_centres(self, case: Case) -> dict[str | None, float | None]:
        """Empty unless the file has a floor for each bidder."""
        return {bidder: self.centre(case, bidder) for bidder in self._told(case)}

    def _too_early(self, case: Case) -> bool:
        """Whether the auction ran before the page had its floors."""
        source = case.source
        waiting = source.stand_in or case.seen.host in self._fetching
        return waiting and not (source.fetched or source.group)

    def arm(self, case: Case) -> str | None:
        return None if self._too_early(case) else case.source.arm()

    def current(self, case: Case, own: FormatFloors) -> FormatFloors | None:
        """The publisher's floors, which are those of the control group."""
        source = case.source
        if source.held_out or self._too_early(case):
            return None
        if source.is_publishers_own():
            return own
        return self._in_arm(case, "control").get("")

    def centre(self, case: Case, bidder: str | None = None) -> float | None:
        steps = [lowest(each) or 0.0 for each in self._in_arm(case, "explore", bidder).values()]
        if len(steps) >= STEPS_FOR_A_CENTRE:
            return median(steps)
        return lowest(self._in_arm(case, "model", bidder).get(""))

    def _in_arm(self, case: Case, arm: str, bidder: str | None = None) -> dict[str, FormatFloors]:
        """The floors that each group of an arm would have set, where they were seen."""
        digest, found = case.source.group.digest if case.source.group else "", {}
        for (name, step), seen in self._floors.get((digest, (case.ad_unit(), bidder)), {}).items():
            if name == arm:
                varies = (digest, arm) in self._by_page_fields
                floors = seen.get(case.page_fields, set()) if varies else next(iter(seen.values()))
                if len(floors) == 1:
                    (found[step],) = floors
        return found
