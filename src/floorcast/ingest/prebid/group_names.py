"""A group's `modelVersion`. Events carry it back, so it tells the import each auction's arm."""

import re
from typing import NamedTuple, Self

PATTERN = re.compile(r"floorcast-(model|control|explore|off)-v(\d*)-(\w+)(?:-s(\d+))?")


class GroupName(NamedTuple):
    arm: str
    model_version: str
    # The same for all the groups of one file.
    digest: str
    # Tells the exploring groups apart. No other group has one.
    step: str = ""

    def __str__(self) -> str:
        suffix = f"-s{self.step}" if self.step else ""
        return f"floorcast-{self.arm}-v{self.model_version}-{self.digest}{suffix}"

    @classmethod
    def parse(cls, model_version: str) -> Self | None:
        """None for a file that floorcast did not write."""
        found = PATTERN.fullmatch(model_version)
        return cls(*found.groups("")) if found else None
