"""Which floors an auction ran under, as its `floorData` says."""

from typing import Any, NamedTuple

import msgspec

from floorcast.ingest.prebid.group_names import GroupName
from floorcast.openrtb.bid_request import text

_decode = msgspec.json.Decoder(dict[str, Any] | None).decode


class FloorsSource(NamedTuple):
    # False if the auction was skipped, or the page had no floors.
    applied: bool = False
    fetched: bool = False
    # Whether a fetch was under way or had failed, so that these floors only stood in.
    stand_in: bool = False
    # Whether chance skipped this auction, and whether it skips any.
    held_out: bool = False
    has_holdout: bool = False
    model_version: str = ""
    model_timestamp: str = ""
    # None for a file that floorcast did not write.
    group: GroupName | None = None

    def is_publishers_own(self) -> bool:
        return self.group is None or self.group.arm in ("control", "off")

    def publishers_arm(self) -> str | None:
        """The publisher's own floors are an experiment if they are fetched or skipped by chance."""
        if self.group or not (self.fetched or self.has_holdout):
            return None
        return "model" if self.applied else "control" if self.held_out else None


def read_source(floor_data: bytes) -> FloorsSource:
    if not (data := _decode(floor_data)):
        return FloorsSource()
    version, location = text(data.get("modelVersion")), data.get("location")
    skipped, has_holdout = bool(data.get("skipped")), data.get("skipRate") not in (None, 0, "0")
    # Prebid.js gave no reason before 8.35. With floors at hand, only chance skips an auction.
    by_chance = has_holdout and location in ("fetch", "setConfig", "adUnit")
    held_out = skipped and data.get("skippedReason", "random" if by_chance else "") == "random"
    return FloorsSource(
        applied=not skipped,
        fetched=location == "fetch",
        stand_in=location != "fetch" and data.get("fetchStatus") is not None,
        held_out=held_out,
        has_holdout=has_holdout or held_out,
        model_version=version,
        model_timestamp=text(data.get("modelTimestamp")),
        group=GroupName.parse(version),
    )


def is_told_its_floor(floor_data: bytes) -> bool:
    """False for one of a file's `noFloorSignalBidders`."""
    return not (_decode(floor_data) or {}).get("noFloorSignaled")
