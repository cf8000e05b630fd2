"""What the workers of one gateway share through mapped files, such as their drift."""

import mmap
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from floorcast.locks import file_lock
from floorcast.model_store.model import Model
from floorcast.pricing._drift import STATE_DOUBLES, Drift
from floorcast.server.log import log
from floorcast.settings.policy import AdaptationSettings

# It is in each file's name, so another format's files are never opened.
FORMAT_VERSION = 1
# Enough for a rollback to find its own state again.
DRIFT_FILES_KEPT = 4


def mapped(path: Path, size: int) -> mmap.mmap:
    """The file's memory, which is zeros if the file is new or damaged."""
    with (
        file_lock(path.with_name("mapping.lock")),
        os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0) as file,
    ):
        if os.fstat(file.fileno()).st_size != size:
            # Real zeros, not a hole: on a full disk, writing to a mapped hole is fatal.
            file.truncate(0)
            while missing := size - file.tell():
                file.write(bytes(min(missing, 2**16)))
        os.utime(path)
        return mmap.mmap(file.fileno(), size)


def shared_drift(state_dir: Path, model: Model, adaptation: AdaptationSettings) -> Drift:
    prefix = f"drift-v{FORMAT_VERSION}-{model.manifest.auction}-"
    path = state_dir / f"{prefix}{model.fingerprint}"
    try:
        memory = np.frombuffer(mapped(path, 8 * STATE_DOUBLES))
    except OSError as error:  # A full disk must not keep a model from serving.
        log("drift_not_shared", "error", cause=f"{path}: {error.strerror}")
        memory = np.zeros(STATE_DOUBLES)
    if not np.isfinite(memory).all():
        memory[:] = 0
    with suppress(OSError):  # Another worker may be pruning too.
        files = sorted(state_dir.glob(f"{prefix}*"), key=lambda path: path.stat().st_mtime_ns)
        for old in files[:-DRIFT_FILES_KEPT]:
            old.unlink()
    return Drift(memory, adaptation.max_factor, 60 * adaptation.half_life_minutes)
