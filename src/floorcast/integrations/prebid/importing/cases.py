"""Rows that are alike in all that a floor can depend on."""

from typing import NamedTuple

from floorcast.integrations.prebid.importing.floors_source import FloorsSource
from floorcast.integrations.prebid.importing.offers import Offer
from floorcast.integrations.prebid.importing.visit import Seen

# One for each of an offer's formats. None is unknown.
FormatFloors = tuple[float | None, ...]


class Case(NamedTuple):
    """All of it is settled before anybody bids. A row's floor follows from its case alone."""

    source: FloorsSource
    seen: Seen
    offer: Offer
    # The page's own floor fields, as JSON.
    page_fields: bytes
    # Each format's lowest floor for any bidder. None if the event does not state them.
    floors: FormatFloors | None
    # Whether some bidder had a higher one.
    by_bidder: bool
    # What the script of version 0.1 sent in their place.
    asked: float | None
    # `ortb2Imp.bidfloor`, which stands wherever no rule sets a floor.
    bidfloor: float

    def ad_unit(self) -> tuple[str, Offer]:
        return self.seen.host, self.offer
