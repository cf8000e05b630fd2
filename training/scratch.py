"""Working files. What a killed run leaves behind, a later one removes."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from floorcast.locks import OWNER_LOCK, file_lock, remove_unless_owned
from floorcast.training.checkpoint import PREFIX as CHECKPOINT_PREFIX

PREFIX = "floorcast-scratch-"
ABANDONED_SECONDS = 7 * 86_400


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


def remove_abandoned(models: Path) -> None:
    """Remove old checkpoints and drafts. By age, since locks may not reach across machines."""
    for path in (*models.glob(f"{CHECKPOINT_PREFIX}*"), *models.glob(".draft-*")):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
