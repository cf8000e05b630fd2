"""Works out the floors of events that do not state them, from what other auctions' bids show.

Such an event names a floor only on a bid, for that bid's format. Taking it from there would make a
row's floor depend on who bid. So all the rows of an ad unit under one set of rules get their floors
in one way, or none of them does.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from floorcast.ingest.formats.json_lines import parse_object
from floorcast.ingest.prebid.cases import Case
from floorcast.ingest.prebid.event import Bid, Scalar
from floorcast.ingest.prebid.offers import Format
from floorcast.ingest.prebid.units import FormatFloors
from floorcast.openrtb.bid_request import pixels, text

# What the script of version 0.1 reported, and the floor that a bid in that auction was held to.
Pair = tuple[float | None, float]
Reading = Callable[[float | None], float | None]
# A rule that names only these gives every ad unit on a site the same floor.
SITE_WIDE = {"mediaType", "size", "domain"}


class ShownFloors:
    def __init__(self) -> None:
        # Each bid's case, media type, width, height and floor.
        self._bids: set[tuple[int, Scalar, Scalar, Scalar, float]] = set()
        # For each case, one bid's `matchedFields`.
        self._matched: dict[int, bytes] = {}
        # The fields that each set of rules matches on, where a bid named them.
        self._fields: dict[Hashable, set[str]] = {}

    def add(self, case: int, bid: Bid, floor: float) -> None:
        self._bids.add((case, bid.media_type, bid.width, bid.height, floor))
        if case not in self._matched and bid.floor_data:
            self._matched[case] = bytes(bid.floor_data.matched_fields)

    def infer(self, cases: list[Case]) -> dict[int, FormatFloors]:
        """The floors of each case that lacks them, by its number, where they can be told."""
        pairs: dict[Hashable, set[Pair]] = defaultdict(set)
        for number, matched in self._matched.items():
            if (fields := parse_object(matched)) is not None:
                self._fields[cases[number].source] = set(fields)
        for number, medium, width, height, floor in self._bids:
            case, media_type = cases[number], text(medium)
            size = f"{pixels(width)}x{pixels(height)}" if width and height else ""
            # A bid that lacks its media type or its size stands for each that it could have.
            alike = [
                f for f in case.offer.formats if media_type in (f[0], "") and size in (f[1], "")
            ]
            for shown in alike or [(media_type, size)]:
                for scope in self._scopes(case, shown):
                    pairs[scope].add((case.asked, floor))
        units: dict[tuple[Hashable, bool], list[int]] = defaultdict(list)
        for number, case in enumerate(cases):
            if case.floors is None:
                units[(case.source, case.ad_unit()), case.asked is None].append(number)

        found = {}
        for (unit, _), numbers in units.items():
            first, asked = cases[numbers[0]], {cases[number].asked for number in numbers}
            reported = {cases[number].asked for number in units.get((unit, False), ())}
            readings = [
                _reading([pairs.get(scope) for scope in self._scopes(first, each)], asked, reported)
                for each in first.offer.formats
            ]
            if None not in readings:
                for number in numbers:
                    floors = tuple(read(cases[number].asked) for read in readings if read)
                    if any(floor is not None for floor in floors):
                        found[number] = floors
        return found

    def _scopes(self, case: Case, shown: Format) -> tuple[Hashable, ...]:
        """Where to look for a format's floor: its ad unit, others with its rule, the whole site."""
        fields, site = self._fields.get(case.source), (case.source, case.seen.host)
        media_type, size = shown
        if fields is not None:
            media_type = media_type if "mediaType" in fields else ""
            size = size if "size" in fields else ""
        own = (site, case.offer.code, media_type, size)
        shared = (site, media_type, size) if fields is not None and fields <= SITE_WIDE else own
        return own, shared, site


def _reading(
    pairs: list[set[Pair] | None], asked: set[float | None], reported: set[float | None]
) -> Reading | None:
    """How one format's floor follows from what was reported. None if its bids showed several."""
    own, shared, site = pairs
    if shown := own or shared:
        floors = {floor for _, floor in shown}
        if None not in asked and _ratio(shown) == 1:
            return lambda report: report
        if len(floors) == 1:
            return lambda _: min(floors)
        return _from_reports(shown, asked)
    # Nobody bid in this format, so whatever floor it had, the rows' outcomes agree with it.
    if None in asked:
        trusted = len(reported) == 1 and _ratio(site or ()) == 1
        return lambda _: next(iter(reported)) if trusted else None
    return _from_reports(site or set(), asked) or (lambda _: None)


def _from_reports(shown: set[Pair], asked: set[float | None]) -> Reading | None:
    """A bid adjustment or an exchange rate scales the report, perhaps by bidder."""
    if None in asked:
        return None
    if ratio := _ratio(shown):
        return lambda report: round((report or 0) * ratio, 4 if ratio != 1 else 6)
    stated = [pair for pair in shown if pair[0] is not None]
    table = dict(stated)
    return table.get if len(table) == len(stated) and asked <= table.keys() else None


def _ratio(shown: Iterable[Pair]) -> float | None:
    """Of floors to reports, if it is constant. It is 1 where nothing says otherwise."""
    stated = [(report, floor) for report, floor in shown if report is not None and report + floor]
    largest, floor = max(stated, default=(1.0, 1.0))
    for ratio in (1.0, floor / largest if largest else 0.0):
        # getFloor() rounds up to four decimals.
        if ratio and all(math.isclose(a * ratio, b, abs_tol=2e-4) for a, b in stated):
            return ratio
    return None
