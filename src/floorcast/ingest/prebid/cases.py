"""A case is all that is known of a row before anybody bids, and that its floor can depend on.

Millions of rows share a few thousand cases. So a row carries only its case's number, and the
columns that follow from a case are worked out once.
"""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import msgspec

from floorcast.ingest.prebid.floors_source import FloorsSource
from floorcast.ingest.prebid.memo import Memo
from floorcast.ingest.prebid.units import Unit
from floorcast.ingest.prebid.visit import RuleValues


class Case(NamedTuple):
    source: FloorsSource
    visit: RuleValues
    unit: Unit
    # The floor fields that the page itself defines.
    page_fields: dict[str, str]


_decode = msgspec.json.Decoder(Case).decode


class CaseFile:
    """Keeps cases on disk, since floors that change with every auction make one for every row.

    Each is a line of JSON, and its number is where it starts. A case may get several numbers.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._numbers = file, Memo(self._append)

    def numbers(self, cases: list[bytes]) -> list[int]:
        """Adds the cases that are new. They must all be added before any is read."""
        return list(map(self._numbers.__getitem__, cases))

    def __getitem__(self, number: int) -> Case:
        self._file.seek(number)
        return _decode(self._file.readline())

    def __iter__(self) -> Iterator[Case]:
        self._file.seek(0)
        return map(_decode, self._file)

    def _append(self, case: bytes) -> int:
        number = self._file.tell()
        self._file.write(case + b"\n")
        return number
