"""What a killed training run leaves behind, a later one removes."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from floorcast.training.checkpoint import PREFIX as CHECKPOINT_PREFIX

ABANDONED_SECONDS = 7 * 86_400


def remove_abandoned(models: Path) -> None:
    """Remove old checkpoints and drafts. By age, since locks may not reach across machines."""
    for path in (*models.glob(f"{CHECKPOINT_PREFIX}*"), *models.glob(".draft-*")):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
