"""Gives each gateway a folder of its own for its state."""

import hashlib
import itertools
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from floorcast.locks import OWNER_LOCK, file_lock, remove_unless_owned
from floorcast.server.log import log
from floorcast.settings import Settings

ABANDONED_SECONDS = 7 * 86_400


@contextmanager
def state_folder(models: Path, settings: Settings) -> Iterator[Path]:
    """A folder that no running gateway has, and that the same command gets after a restart."""
    digest = hashlib.sha256(os.fsencode(models.absolute())).hexdigest()[:12]
    name = f"gateway-{digest}-{settings.serve.port}"
    chosen = settings.adaptation.state_dir
    with ExitStack() as stack:
        try:
            home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
            folder = _claim(chosen or Path(home, "floorcast"), name, stack)
        except (OSError, RuntimeError) as error:
            # A read-only home or a full disk must not stop floors. Reports make this folder anew.
            folder = Path(os.environ.get("TMPDIR", "/tmp"), f"floorcast-{uuid.uuid4().hex}")
            with suppress(OSError):
                folder.mkdir(0o700)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            advice = "to keep drift corrections over a restart, set a writable adaptation.state_dir"
            log("state_is_temporary", "warning", cause=str(error), advice=advice)
        yield folder


def _claim(parent: Path, name: str, held: ExitStack) -> Path:
    for other in parent.glob("gateway-*-*-*"):
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > ABANDONED_SECONDS:
                remove_unless_owned(other)
    folders = (parent / f"{name}-{number}" for number in itertools.count())
    folder = next(folder for folder in folders if _lock(folder, held))
    held.callback(_mark_used, folder)
    _mark_used(folder)
    return folder


def _mark_used(folder: Path) -> None:
    with suppress(OSError):
        os.utime(folder)


def _lock(folder: Path, held: ExitStack) -> bool:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    try:
        held.enter_context(file_lock(folder / OWNER_LOCK, wait=False))
    except TimeoutError:
        return False
    return True
