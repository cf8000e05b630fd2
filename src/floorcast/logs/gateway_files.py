"""The files in a gateway's log folder. This stands apart so that the gateway need not load polars.

Each writer has `<date>/<hour>-<writer>.jsonl` for its outcomes, and `.priced` for its counts.
"""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

# JSON Lines logs may carry this under the key `format_version`. Version 2 only adds columns.
FORMAT_VERSION = 2
OUTCOMES_SUFFIX, PRICED_SUFFIX = ".jsonl", ".priced"
NAME = re.compile(r"\d\d-[0-9a-f]{32}\.(jsonl(\.gz)?|priced)")


def new_path(log_dir: Path, now: datetime, writer: str, suffix: str) -> Path:
    """The name of a writer's file for this hour, in a folder that only the owner can read."""
    path = log_dir / f"{now:%Y-%m-%d}" / f"{now:%H}-{writer}{suffix}"
    for folder in () if path.parent.is_dir() else (log_dir, path.parent):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    return path


def day_written(path: Path) -> date | None:
    """None unless the file is a gateway's."""
    try:
        return (
            date.fromisoformat(path.absolute().parent.name) if NAME.fullmatch(path.name) else None
        )
    except ValueError:
        return None


def older_than(days: float, files: Sequence[Path]) -> list[Path]:
    """The gateway's own files whose day ended more than `days` before the newest day began."""
    dated = {path: day for path in files if (day := day_written(path))}
    today = datetime.now(UTC).date()
    newest = max((day for day in dated.values() if day <= today), default=today)
    return [path for path, day in dated.items() if (newest - day).days - 1 >= days]


def priced_files(files: Sequence[Path]) -> list[Path]:
    """The counts beside these outcomes, and those of the day before, which late outcomes need."""
    folders = set()
    for folder, path in {
        path.absolute().parent: path for path in files if NAME.fullmatch(path.name)
    }.items():
        if day := day_written(path):
            folders |= {folder, folder.with_name(str(day - timedelta(1)))}
    return sorted(
        {path.resolve() for folder in folders for path in folder.glob(f"[!.]*{PRICED_SUFFIX}")}
    )
