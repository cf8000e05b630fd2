"""Works out the floors of whole events, which do not state them, from other auctions' bids.

Such an event names a floor only on a bid, for that bid's format. Taking it from there would make a
row's floor depend on who bid. So all the rows of an ad unit under one set of rules get their floors
in one way, or none of them does.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable

import msgspec

from floorcast.ingest.prebid.cases import Case
from floorcast.ingest.prebid.event import Scalar
from floorcast.ingest.prebid.floors_source import FloorsSource
from floorcast.ingest.prebid.offers import Format, Offer
from floorcast.ingest.prebid.units import FormatFloors
from floorcast.openrtb.bid_request import pixels, text

# A rule that names only these gives every ad unit on a site the same floor.
SITE_WIDE = {"mediaType", "size", "domain"}
# A few stray events must not cost an ad unit its log, so a floor need only be on nearly all bids.
NEARLY_ALL = 0.99
# An ad unit under one set of rules: their source, the host and the offer.
Slot = tuple[FloorsSource, str, Offer]
# A bid's slot as JSON, its media type, width, height and floor, and the fields of its rule.
Sighting = tuple[bytes, Scalar, Scalar, Scalar, float, tuple[str, ...] | None]


class InferredFloors:
    def __init__(self, sightings: Counter[Sighting]) -> None:
        slots = {key[0]: msgspec.json.decode(key[0], type=Slot) for key in sightings}
        named: dict[FloorsSource, Counter[tuple[str, ...]]] = defaultdict(Counter)
        for (slot, *_, fields), count in sightings.items():
            if fields is not None:
                named[slots[slot][0]][fields] += count
        # The fields that each set of rules matches on, where bids named them.
        self._fields = {source: set(seen.most_common(1)[0][0]) for source, seen in named.items()}
        floors: dict[Hashable, Counter[float]] = defaultdict(Counter)
        for (slot, medium, width, height, floor, _), count in sightings.items():
            media_type, (_, _, offer) = text(medium), slots[slot]
            size = f"{pixels(width)}x{pixels(height)}" if width and height else ""
            # A bid that lacks its media type or its size stands for each that it could have.
            alike = [f for f in offer.formats if media_type in (f[0], "") and size in (f[1], "")]
            formats = alike or [(media_type, size)]
            for scope in {scope for each in formats for scope in self._scopes(slots[slot], each)}:
                floors[scope][round(floor, 6)] += count
        # None where the floor varied.
        self._floors: dict[Hashable, float | None] = {}
        for scope, seen in floors.items():
            ((floor, count),) = seen.most_common(1)
            self._floors[scope] = floor if count >= NEARLY_ALL * seen.total() else None

    def of(self, case: Case) -> FormatFloors | None:
        """None unless the bids settle them.

        A format that nobody bid in may stay unknown, since any floor agrees with its outcomes.
        """
        slot, floors = (case.source, case.visit.host, case.unit.offer), []
        for each in case.unit.offer.formats:
            shown = [self._floors[s] for s in self._scopes(slot, each) if s in self._floors]
            if shown and shown[0] is None:
                return None
            floors.append(shown[0] if shown else None)
        return tuple(floors) if any(floor is not None for floor in floors) else None

    def _scopes(self, slot: Slot, offered: Format) -> tuple[Hashable, Hashable]:
        """Where a format's floor shows: in its ad unit, and in all others that have its rule."""
        (source, host, offer), (media_type, size) = slot, offered
        if (fields := self._fields.get(source)) is not None:
            media_type = media_type if "mediaType" in fields else ""
            size = size if "size" in fields else ""
        own = (source, host, media_type, size, offer.code)
        return own, own[:-1] if fields is not None and fields <= SITE_WIDE else own
