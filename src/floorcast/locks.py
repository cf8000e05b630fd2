"""Locks between processes. The system frees them when their holder dies."""

import shutil
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

# A folder is in use for as long as a process holds this file in it.
OWNER_LOCK = "owner.lock"


def file_lock(path: Path, wait: bool = True) -> BaseFileLock:
    """Entering it raises OSError if the file cannot be made, or TimeoutError unless it may wait."""
    return FileLock(path, mode=0o600, blocking=wait, poll_interval=0.001)


def remove_unless_owned(folder: Path) -> None:
    with suppress(OSError), file_lock(folder / OWNER_LOCK, wait=False):
        shutil.rmtree(folder)
