"""When the brake last ran, noted beside the models so that gateways can raise the alarm."""

from contextlib import suppress
from pathlib import Path

LAST_RUN = ".brake-last-run"


def note_brake_run(models_dir: Path) -> None:
    """If this fails, the alert that follows is the right one."""
    with suppress(OSError):
        (models_dir / LAST_RUN).touch()


def last_brake_run(models_dir: Path) -> float | None:
    with suppress(OSError):
        return (models_dir / LAST_RUN).stat().st_mtime
    return None
