"""How users' log files are spelled."""

from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field

from floorcast.settings.section import Section


def _known_zone(name: str) -> str:
    try:
        return name if name == "UTC" else ZoneInfo(name).key
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError(f"{name!r} is not a time zone, such as America/New_York") from None


TimeZone = Annotated[str, AfterValidator(_known_zone)]


class LogSettings(Section):
    """How your log files are spelled."""

    columns: dict[str, str] = Field(default_factory=dict)
    """Your name for each column, as in `floor = "Reserve price"`. A file that lacks your name is
    read by the usual one. A column that is named `""` is not read."""
    time_zone: TimeZone = "UTC"
    """The zone of times that state none."""
    day_first: bool | None = None
    """Whether `01/02/2026` is 1 February. By default, the file's other dates decide."""
    decimal_comma: bool | None = None
    """Whether `1,250` is 1.25. By default, the file's other numbers decide."""
