"""What an ad unit offers, whichever bidders it was offered to and in whatever order."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from floorcast.ingest.formats.json_lines import parse_object
from floorcast.ingest.prebid.ad_unit_column import ANY
from floorcast.ingest.prebid.event import AdServer, Imp, ImpData, ImpExt
from floorcast.openrtb.bid_request import MEDIA_TYPES, POSITIONS, part, pixels, text
from floorcast.openrtb.spellings import largest_size

# A media type and a size, such as ("banner", "300x250") or ("native", "*").
Format = tuple[str, str]


class Offer(NamedTuple):
    code: str
    gpt_slot: str
    # What Prebid Server takes as the ad unit's code.
    server_code: str
    formats: tuple[Format, ...]
    # The log's columns, which describe the first media type.
    media_type: str
    size: str
    position: str
    video_placement: str


def read_offer(code: str, media_types: set[bytes], imps: set[Imp | None]) -> Offer:
    """From the `mediaTypes` and `ortb2Imp` of each request. Twin ad units share a code."""
    declared = [parse_object(each) or {} for each in media_types]
    media = {name: [part(each, name) for each in declared if name in each] for name in MEDIA_TYPES}
    sizes = {
        name: {size for medium in found for size in _sizes(medium)}
        for name, found in media.items()
        if found
    }
    formats = [
        (name, size)
        for name, found in sizes.items()
        for size in [f"{width}x{height}" for width, height in sorted(found)] or [ANY]
    ]
    media_type = next(iter(sizes), "")
    positions = (POSITIONS.get(text(each.get("pos")), "") for each in media.get(media_type, ()))
    return Offer(
        code,
        _one_of(_gpt_slot(imp) for imp in imps if imp),
        _one_of(_server_code(imp) for imp in imps if imp),
        tuple(formats or [(ANY, ANY)]),
        media_type,
        largest_size(sizes.get(media_type, ())),
        _one_of(positions),
        _one_of(text(each.get("placement")) for each in media["video"]),
    )


def _one_of(values: Iterable[str]) -> str:
    return min(filter(None, values), default="")


def _sizes(medium: dict[str, Any]) -> list[tuple[int, int]]:
    sizes = medium.get("sizes") or medium.get("playerSize")
    if type(sizes) is not list:
        return []
    pairs = (size for size in (sizes, *sizes) if type(size) is list and len(size) == 2)
    found = ((pixels(width), pixels(height)) for width, height in pairs if type(width) is not list)
    return [size for size in found if all(size)]


def _gpt_slot(imp: Imp) -> str:
    data = (imp.ext or ImpExt()).data or ImpData()
    return text((data.adserver or AdServer()).adslot)


def _server_code(imp: Imp) -> str:
    ext = imp.ext or ImpExt()
    stored = ext.prebid and ext.prebid.storedrequest and ext.prebid.storedrequest.id
    return text(ext.gpid or imp.tagid or (ext.data and ext.data.pbadslot) or stored)
