"""The columns that follow from a row's case. They wait until every event has been read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import msgspec
import polars as pl

from floorcast.auction import MOST_BIDDERS, WELL_BELOW_SHARE, look_net
from floorcast.features.synonyms import canonical
from floorcast.ingest.bids.floor_groups import LOWEST, FloorGroups
from floorcast.ingest.prebid.ad_unit_column import ANY, COLUMN, AdUnit
from floorcast.ingest.prebid.cases import Case, CaseFile
from floorcast.ingest.prebid.decoding import EventCounts
from floorcast.ingest.prebid.inferred_floors import InferredFloors
from floorcast.ingest.prebid.units import FormatFloors
from floorcast.logs.schema import SCHEMA
from floorcast.settings import Settings

LOG_COLUMNS = (
    "placement_id", "media_type", "ad_size", "ad_position", "country", "impression_id",
    "floor", "current_floor", "explore_centre", "arm", "model_version",
)  # fmt: skip
# `set_floor` is the lowest that the rules set. It is the log's `floor`, unless the host ignores it.
CASES = {name: SCHEMA[name] for name in LOG_COLUMNS} | {COLUMN: pl.String, "set_floor": pl.Float64}
ASKED = {"case": pl.Int64, "bidder": pl.String, "floor": pl.Float64, "centre": pl.Float64}
# What FloorGroups takes. `place` and `page_fields` are hashes.
FLOORS = {
    "model_version": pl.String, "place": pl.Int64, "page_fields": pl.Int64,
    "part": pl.String, "floor": pl.Float64,
}  # fmt: skip
# As Python objects, this many cases take some tens of megabytes.
CASES_AT_ONCE = 10_000
# The table is kept for the next chunk of rows while it is no larger than such a chunk.
CASES_KEPT = 200_000


class GroupFloor(NamedTuple):
    """What FloorGroups found for one floor."""

    arm: str | None
    model_version: str | None
    current_floor: float | None
    explore_centre: float | None


# By part. It is empty unless one of floorcast's groups set the case's floors.
Experiment = dict[str, GroupFloor]


class CaseTable:
    def __init__(self, cases: CaseFile, counts: EventCounts, settings: Settings) -> None:
        self._cases, self._settings = cases, settings
        self._inferred = InferredFloors(counts.sightings)
        self.unenforced_hosts = _unenforced_hosts(counts)
        # Naming only those that answered this time would make a row's bidders show its outcome.
        # The most frequent are taken, up to half of what a row may list.
        self._stored_bidders: dict[str, list[str]] = defaultdict(list)
        for (code, bidder), _ in counts.stored_answers.most_common():
            if len(self._stored_bidders[code]) < MOST_BIDDERS // 2:
                self._stored_bidders[code].append(bidder)
        self._fetching_hosts, self._files_by_bidder, has_groups = set(), set(), False
        for source, visit, unit, _ in cases:
            has_groups = has_groups or source.group is not None
            if source.fetched:
                self._fetching_hosts.add(visit.host)
            if source.group and unit.by_bidder:
                self._files_by_bidder.add(source.group.digest)
        self._groups, self._table = FloorGroups(), self._made(())
        for batch in batched(cases if has_groups else (), CASES_AT_ONCE, strict=False):
            floors = [row for case in batch for row in self._group_floors(case)]
            self._groups.add(pl.DataFrame(floors, FLOORS, orient="row"))
        if self._groups.found:
            self._groups.close(["place"], detail="page_fields")

    def of(self, numbers: pl.Series) -> pl.DataFrame:
        """A row for each distinct `case`, with CASES and a list of the bidders `asked`."""
        numbers, table = numbers.unique(), self._table
        if table.height > CASES_KEPT:
            table = table.clear()
        new = numbers.filter(~numbers.is_in(table["case"].implode())).sort()
        batches = batched(new, CASES_AT_ONCE, strict=False)
        self._table = pl.concat([table, *map(self._made, batches)], rechunk=True)
        return self._table.filter(pl.col("case").is_in(numbers.implode()))

    def _made(self, numbers: Sequence[int]) -> pl.DataFrame:
        cases = [self._cases[number] for number in numbers]
        rows, asked = [], []
        for number, case, experiment in zip(numbers, cases, self._experiments(cases), strict=True):
            floors = self._floors(case)
            rows.append(self._row(case, floors, experiment))
            asked += [(number, *each) for each in self._asked(case, floors, experiment)]
        table = pl.DataFrame(rows, CASES, orient="row").with_columns(
            pl.col(pl.String).replace("", None), case=pl.Series(numbers, dtype=pl.Int64)
        )
        lists = pl.DataFrame(asked, ASKED, orient="row").group_by("case")
        return table.join(lists.agg(asked=pl.struct("bidder", "floor", "centre")), "case", "left")

    def _floors(self, case: Case) -> FormatFloors | None:
        """None if they are neither stated nor shown by bids."""
        unit = case.unit
        if not case.source.applied:
            return (unit.bidfloor,) * len(unit.offer.formats)
        floors = unit.floors or self._inferred.of(case)
        return floors and tuple([unit.bidfloor if floor == 0 else floor for floor in floors])

    def _told(self, case: Case, lowest: float | None) -> dict[str, float | None]:
        """Each bidder's floor. A bidder that twin ad units both asked has the lower one."""
        told: dict[str, float | None] = {}
        for bidder, stated, bidfloor in case.unit.asked:
            floor = (lowest if stated is None else stated) if case.source.applied else bidfloor
            for name in [bidder] if bidder else self._stored_bidders.get(case.unit.offer.code, ()):
                told[name] = _lowest((floor, told[name])) if name in told else floor
        return told

    def _group_floors(self, case: Case) -> list[tuple[str, int, int, str, float | None]]:
        """Rows of FLOORS. There are none unless one of floorcast's groups set the case's floors."""
        source = case.source
        if not (source.group and source.applied and (floors := self._floors(case))):
            return []
        parts = {LOWEST: _lowest(floors)} | {f"format {n}": each for n, each in enumerate(floors)}
        if source.group.digest in self._files_by_bidder:
            told = self._told(case, parts[LOWEST])
            parts |= {f"bidder {name}": floor for name, floor in told.items()}
        place = hash((case.visit.host, case.unit.offer))
        page_fields = hash(frozenset(case.page_fields.items()))
        return [(source.model_version, place, page_fields, *part) for part in parts.items()]

    def _experiments(self, cases: list[Case]) -> Iterator[Experiment]:
        by_case = [self._group_floors(case) for case in cases]
        floors = pl.DataFrame([row for rows in by_case for row in rows], FLOORS, orient="row")
        found = self._groups.look_up(floors).iter_rows() if floors.height else iter(())
        return ({part: GroupFloor(*next(found)) for _, _, _, part, _ in rows} for rows in by_case)

    def _row(
        self, case: Case, floors: FormatFloors | None, experiment: Experiment
    ) -> tuple[object, ...]:
        """The values of CASES."""
        source, offer, fields = case.source, case.unit.offer, case.page_fields
        arm = version = current = None
        if experiment:
            arm, version, _, _ = experiment[LOWEST]
            formats = range(len(offer.formats))
            current = tuple(experiment[f"format {n}"].current_floor for n in formats)
        elif not (source.group or self._ran_too_early(case)):
            arm, current = source.publishers_arm(), None if source.held_out else floors
            version = source.model_version if arm == "model" else None
        floor = set_floor = _lowest(floors)
        if case.visit.host in self.unenforced_hosts and set_floor is not None:
            floor = 0.0
        gpt_slot = offer.gpt_slot or fields.get("gptSlot", "")
        names = {"adUnitCode": offer.code, "gpid": offer.server_code, "gptSlot": gpt_slot}
        return (
            names[self._settings.prebid.placement],
            offer.media_type,
            offer.size,
            offer.position,
            canonical("country", fields.get("country", "").strip(ANY)),
            offer.code,
            floor,
            _lowest(current),
            self._centre(case, experiment, LOWEST),
            arm,
            version,
            msgspec.json.encode(_ad_unit(case, current, self._settings.currency)).decode(),
            set_floor,
        )

    def _asked(
        self, case: Case, floors: FormatFloors | None, experiment: Experiment
    ) -> Iterator[tuple[str, float | None, float | None]]:
        """Each bidder, its floor and its centre. One that has the row's floor has its centre."""
        lowest = _lowest(floors)
        for bidder, floor in self._told(case, lowest).items():
            centre = self._centre(case, experiment, f"bidder {bidder}")
            if centre is None and floor == lowest:
                centre = self._centre(case, experiment, LOWEST)
            yield bidder, floor, centre

    def _centre(self, case: Case, experiment: Experiment, part: str) -> float | None:
        """A floor that is not enforced explores nothing."""
        if part in experiment and case.visit.host not in self.unenforced_hosts:
            return experiment[part].explore_centre
        return None

    def _ran_too_early(self, case: Case) -> bool:
        """Whether the page had not yet fetched its floors, so that chance did not choose these."""
        waits_for_floors = case.source.stand_in or case.visit.host in self._fetching_hosts
        return waits_for_floors and not case.source.fetched


def _lowest(floors: FormatFloors | None) -> float | None:
    return min([floor for floor in floors or () if floor is not None], default=None)


def _unenforced_hosts(counts: EventCounts) -> set[str]:
    """A stray sale below its floor, on a site that enforces them, does not make it one of these."""
    if not look_net(counts.sales_below.total(), counts.sales.total()):
        return set()
    below = counts.sales_below.items()
    return {host for host, count in below if count > WELL_BELOW_SHARE * counts.sales[host]}


def _ad_unit(case: Case, current: FormatFloors | None, currency: str) -> AdUnit:
    offer, visit, fields = case.unit.offer, case.visit, case.page_fields
    js = fields | {"adUnitCode": offer.code, "domain": visit.host}
    js["gptSlot"] = offer.gpt_slot or fields.get("gptSlot", "")
    server = {
        "adUnitCode": offer.server_code or ANY,
        "gptSlot": offer.gpt_slot or ANY,
        "domain": visit.site_domain,
        "country": visit.country,
        "deviceType": visit.device_type,
        "video": {"": "", "1": "video"}.get(offer.video_placement, "video-outstream"),
    }
    floors = current or (None,) * len(offer.formats)
    return AdUnit(
        {name: value for name, value in js.items() if value},
        {name: value for name, value in server.items() if value},
        [(*each, floor) for each, floor in zip(offer.formats, floors, strict=True)],
        currency,
        case.unit.by_bidder and case.source.applied and case.source.is_publishers_own(),
    )
