"""Counts of what was priced, written beside the outcomes so that readers can tell what is missing.

Each worker keeps one small file up to date for each hour of its clock. Readers add them all up.
"""

import uuid
from datetime import datetime
from pathlib import Path

import msgspec

from floorcast.arrays import Floats
from floorcast.atomic import replacing
from floorcast.auction import Auction
from floorcast.logs.gateway_files import FORMAT_VERSION, PRICED_SUFFIX, new_path
from floorcast.pricing._priced import PricedCounts
from floorcast.server.log import log

# Timestamps from all over the calendar must not make the file, or a failing disk the memory, grow.
MOST_COUNTS = 10_000


class PricedLog:
    """Callers must take turns."""

    def __init__(self, counts: dict[Auction, PricedCounts]) -> None:
        self._counts = counts
        self._totals: dict[tuple[int, Auction, str | None], Floats] = {}
        self._file: tuple[Path, datetime, str] | None = None
        self._unwritten = False

    def write(self, log_dir: Path | None, now: datetime) -> None:
        """Counts that cannot be written now go with the next ones."""
        place = log_dir, now.replace(minute=0, second=0, microsecond=0)
        moved_on = self._file is not None and self._file[:2] != place and not self._unwritten
        if moved_on or log_dir is None or len(self._totals) > MOST_COUNTS:
            self._totals, self._file = {}, None
        failing = self._unwritten
        for auction, counts in self._counts.items():
            for hour, arm, new in counts.take():
                key = hour, auction, arm
                self._totals[key], self._unwritten = self._totals.get(key, 0) + new, True
        if log_dir is None or not self._unwritten:
            self._unwritten = False
            return
        self._file = self._file or (log_dir, place[1], uuid.uuid4().hex)
        rows = [[*key, *totals.tolist()] for key, totals in self._totals.items()]
        try:
            with replacing(new_path(*self._file, PRICED_SUFFIX)) as draft:
                draft.touch(0o600)
                draft.write_bytes(
                    msgspec.json.encode({"format_version": FORMAT_VERSION, "priced": rows})
                )
            self._unwritten = False
        except OSError as error:
            if not failing:
                log("priced_counts_not_stored", "error", cause=str(error))
