"""How users' log files are spelled."""

from pydantic import Field

from floorcast.settings.section import Section


class Logs(Section):
    columns: dict[str, str] = Field(default_factory=dict)
