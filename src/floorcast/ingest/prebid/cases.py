"""Rows that are alike in all that a floor can depend on."""

from typing import NamedTuple

from floorcast.ingest.prebid.floors_source import FloorsSource
from floorcast.ingest.prebid.offers import Offer
from floorcast.ingest.prebid.units import FormatFloors, Unit
from floorcast.ingest.prebid.visit import Seen


class Case(NamedTuple):
    """All of it is settled before anybody bids. A row's floor follows from its case alone."""

    source: FloorsSource
    seen: Seen
    unit: Unit
    # The page's own floor fields, as JSON.
    page_fields: bytes
    # What the script of version 0.1 sent in place of the floors.
    asked: float | None

    @property
    def offer(self) -> Offer:
        return self.unit.offer

    @property
    def floors(self) -> FormatFloors | None:
        """None if the event does not state them."""
        return self.unit.floors if self.source.applied else (0.0,) * len(self.offer.formats)

    def ad_unit(self) -> tuple[str, Offer]:
        return self.seen.host, self.offer
