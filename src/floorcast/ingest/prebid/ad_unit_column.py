"""The log's `prebid` column: what the export needs of an ad unit, and the other columns lack."""

import msgspec

COLUMN = "prebid"
ANY = "*"


class AdUnit(msgspec.Struct, omit_defaults=True):
    # Each field's value as Prebid.js and Prebid Server see it. `*` is none, and absent is unknown.
    js: dict[str, str]
    server: dict[str, str]
    # Each media type and size that is offered, and the publisher's current floor for it, if known.
    formats: list[tuple[str, str, float | None]]
    currency: str
    # Whether the current floors differ by bidder, so that those above are only the lowest.
    by_bidder: bool = False
