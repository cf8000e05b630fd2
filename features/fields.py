"""The fields that describe an impression."""

from enum import IntEnum
from typing import NamedTuple


class Spelling(IntEnum):
    """Which differences of spelling leave a value the same. Surrounding spaces always do."""

    ID = 0  # no others
    TEXT = 1  # letter case
    URL = 2  # letter case, credentials, a session id, the query and the fragment
    DOMAIN = 3  # letter case, and a leading "www."


class Field(NamedTuple):
    column: str
    proto_path: str
    spelling: Spelling
    # Seeds the hash, so it can never change. Fields with the same seed share embeddings.
    seed: int


TEXT_FIELDS = (
    Field("user_id", "user.id", Spelling.ID, 1),
    Field("country", "user.country", Spelling.TEXT, 2),
    Field("region", "user.region", Spelling.TEXT, 3),
    Field("os", "user.os", Spelling.TEXT, 4),
    Field("browser", "user.browser", Spelling.TEXT, 5),
    Field("device", "user.device", Spelling.TEXT, 6),
    Field("bandwidth", "user.bandwidth", Spelling.TEXT, 7),
    Field("publisher_id", "page.publisher_id", Spelling.ID, 8),
    Field("domain", "page.domain", Spelling.DOMAIN, 9),
    Field("page_url", "page.url", Spelling.URL, 10),
    Field("channel", "page.channel", Spelling.TEXT, 11),
    Field("section", "page.section", Spelling.TEXT, 12),
    Field("trending", "page.trending", Spelling.TEXT, 13),
    Field("placement_id", "placement.id", Spelling.ID, 14),
    Field("media_type", "placement.media_type", Spelling.TEXT, 15),
    Field("ad_size", "placement.size", Spelling.TEXT, 16),
    Field("ad_position", "placement.position", Spelling.TEXT, 17),
    Field("referrer", "context.referrer", Spelling.URL, 10),
)

# The hour in UTC and the best header bid's bucket are hashed as decimal numbers.
FIELDS = (
    *TEXT_FIELDS,
    Field("hour", "context.timestamp", Spelling.ID, 1001),
    Field("header_bid", "header_bids", Spelling.ID, 1002),
)

POSITION = {field.column: position for position, field in enumerate(FIELDS)}
