"""Temporary folders that a later run removes if their process is killed."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from floorcast.locks import OWNER_LOCK, file_lock, remove_unless_owned

PREFIX = "floorcast-scratch-"


@contextmanager
def scratch_folder(parent: Path | None) -> Iterator[Path]:
    """A private folder that is locked for as long as its process lives."""
    parent = parent or Path(tempfile.gettempdir())
    for lock in parent.glob(f"{PREFIX}*/{OWNER_LOCK}"):
        remove_unless_owned(lock.parent)
    with (
        tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent, ignore_cleanup_errors=True) as name,
        file_lock(unnamed := Path(name, "new.lock")),
    ):
        unnamed.rename(unnamed.with_name(OWNER_LOCK))  # It gets this name only once it is held.
        yield Path(name)
