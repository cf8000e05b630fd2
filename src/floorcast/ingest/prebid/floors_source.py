"""Which floors an auction ran under, and so which arm it was in."""

from functools import lru_cache
from typing import NamedTuple

from floorcast.ingest.formats.json_lines import parse_object
from floorcast.ingest.prebid.group_names import GroupName
from floorcast.openrtb.bid_request import text


class FloorsSource(NamedTuple):
    # False if the auction was skipped, or the page had no floors.
    applied: bool = False
    fetched: bool = False
    # Whether a fetch was under way or had failed, so that these floors only stood in.
    stand_in: bool = False
    held_out: bool = False
    has_holdout: bool = False
    model_version: str = ""
    model_timestamp: str = ""
    # None for the publisher's own floors.
    group: GroupName | None = None

    def is_publishers_own(self) -> bool:
        return self.group is None or self.group.arm in ("control", "off")

    def arm(self) -> str | None:
        if self.group and self.applied:
            return None if self.group.arm == "off" else self.group.arm
        if not (self.group or self.fetched or self.has_holdout):
            return None
        return "model" if self.applied else "control" if self.held_out else None


NO_FLOORS = FloorsSource()


@lru_cache(maxsize=4096)
def read_floor_data(source: bytes) -> tuple[FloorsSource, bool]:
    """From a bid request's `floorData`. Also whether that bidder was told its floor."""
    data = parse_object(source)
    if not data:
        return NO_FLOORS, True
    version, location = text(data.get("modelVersion")), data.get("location")
    skipped, has_holdout = bool(data.get("skipped")), data.get("skipRate") not in (None, 0, "0")
    # Prebid.js gave no reason before 8.35. With floors at hand, only chance skips an auction.
    by_chance = has_holdout and location in ("fetch", "setConfig", "adUnit")
    held_out = skipped and data.get("skippedReason", "random" if by_chance else "") == "random"
    found = FloorsSource(
        applied=not skipped,
        fetched=location == "fetch",
        stand_in=location != "fetch" and data.get("fetchStatus") is not None,
        held_out=held_out,
        has_holdout=has_holdout or held_out,
        model_version=version,
        model_timestamp=text(data.get("modelTimestamp")),
        group=GroupName.parse(version),
    )
    return found, not data.get("noFloorSignaled")
