"""What an ad unit offers, whichever bidders it was offered to and in whatever order."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from floorcast.ingest.prebid.ad_unit_column import ANY
from floorcast.ingest.prebid.event import AdServer, Imp, ImpData, ImpExt, JunkError
from floorcast.openrtb.bid_request import MEDIA_TYPES, POSITIONS, Json, part, pixels, text
from floorcast.openrtb.spellings import largest_size, scrubbed_if_url

# A media type and a size, such as ("banner", "300x250") or ("native", "*").
Format = tuple[str, str]
# A real ad unit has a few dozen sizes at most, and each of its rows repeats them all.
MOST_FORMATS = 200
_decode = msgspec.json.Decoder(tuple[str, list[tuple[Json | None, Imp | None]]]).decode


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


def read_offer(source: bytes) -> Offer:
    """From JSON of a code, and each request's `mediaTypes` and `ortb2Imp`. Twins share a code."""
    code, requests = _decode(source)
    declared, imps = [media or {} for media, _ in requests], [imp for _, imp in requests if imp]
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
    if len(formats) > MOST_FORMATS:
        raise JunkError(f"an ad unit has {len(formats):,} sizes")
    media_type = next(iter(sizes), "")
    positions = (POSITIONS.get(text(each.get("pos")), "") for each in media.get(media_type, ()))
    return Offer(
        scrubbed_if_url(code),
        scrubbed_if_url(_one_of(map(_gpt_slot, imps))),
        scrubbed_if_url(_one_of(map(_server_code, imps))),
        tuple(formats or [(ANY, ANY)]),
        media_type,
        largest_size(sizes.get(media_type, ())),
        _one_of(positions),
        _one_of(text(each.get("placement")) for each in media["video"]),
    )


def _one_of(values: Iterable[str]) -> str:
    return min(filter(None, values), default="")


def _sizes(medium: Json) -> list[tuple[int, int]]:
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
