"""An account of the rows that were left out of a log, and the limit on broken ones."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from floorcast.errors import FloorcastError
from floorcast.logs.files import format_of, is_json_array
from floorcast.logs.gateway_files import day_written
from floorcast.wording import count_rows

# More broken rows than this share point to a fault in the export, which may bias the rest.
BROKEN_LIMIT = 0.001
# How many broken rows are shown.
EXAMPLES = 5
# With this many broken rows, and over the limit so far, the rest of the log is not waited for.
HOPELESS = 200_000
# Stands for the file in messages about rows that came from none.
IN_MEMORY = Path("impressions")


def place(path: Path, line: int) -> str:
    has_lines = path is not IN_MEMORY and format_of(path) != "parquet" and not is_json_array(path)
    return f"{path}, {'line' if has_lines else 'row'} {line}"


@dataclass
class Skipped:
    """Filled in as a log is read. Afterwards, print each of `lines()`."""

    rows_read: int = 0
    # How many rows were broken, and the place and fault of the first few.
    count: int = 0
    examples: list[str] = field(default_factory=list)
    # Sound rows that were left out, by reason.
    left_out: Counter[str] = field(default_factory=Counter)
    # Damaged cells that were taken as unknown, by column, and the first of each.
    unknown: Counter[str] = field(default_factory=Counter)
    first_unknown: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # For a job that must go on whatever it meets.
    tolerant: bool = False
    # The broken rows that do not count towards the limit.
    excused: int = 0

    def excuses(self, path: Path) -> bool:
        """Nobody can send again what a gateway has acknowledged, so it never stops a reader."""
        return self.tolerant or day_written(path) is not None

    def add_broken(self, path: Path, line: int, fault: str) -> None:
        self.count += 1
        if len(self.examples) < EXAMPLES:
            self.examples.append(f"{place(path, line)}{fault}")
        if self.count - self.excused > HOPELESS:
            self.check()

    def check(self) -> None:
        """Refuse a log with more broken rows than chance explains."""
        if self.count - self.excused > BROKEN_LIMIT * self.rows_read:
            raise FloorcastError(
                f"{self.count:,} of {self.rows_read:,} rows are broken, and at most "
                f"{BROKEN_LIMIT:.1%} can be skipped:\n  " + "\n  ".join(self.examples)
            )

    def lines(self) -> list[str]:
        """What to tell the user. Empty if every row was used."""
        lines = [
            f"Left out {count_rows(n)}: {reason}" for reason, n in self.left_out.most_common() if n
        ]
        if self.count:
            lines.append(f"Skipped {count_rows(self.count, 'broken ')} of {self.rows_read:,}:")
            lines += [f"  {example}" for example in self.examples]
        for name, first in self.first_unknown.items():
            lines.append(f"Took {name} as unknown in {count_rows(self.unknown[name])}: {first}")
        return lines + self.notes
