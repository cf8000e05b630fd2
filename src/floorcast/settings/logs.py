"""How users' log files are spelled."""

from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field

from floorcast.settings.section import Section


def _known_zone(name: str) -> str:
    try:
        return name if name == "UTC" else ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone, such as America/New_York") from None


TimeZone = Annotated[str, AfterValidator(_known_zone)]


class LogSettings(Section):
    # For each of our columns, its name in the user's files.
    columns: dict[str, str] = Field(default_factory=dict)
    time_zone: TimeZone = "UTC"
    day_first: bool | None = None
    decimal_comma: bool | None = None
