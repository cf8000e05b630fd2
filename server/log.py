"""The gateway's own log: a JSON object a line, on standard error. Nothing of a request goes in."""

import json
import os
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal


def log(event: str, level: Literal["info", "warning", "error"] = "info", **facts: object) -> None:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    line = {"time": time, "level": level, "event": event, "pid": os.getpid(), **facts}
    # One write keeps the workers' lines apart. A full disk or a closed pipe must not stop floors.
    with suppress(OSError):
        os.write(2, json.dumps(line, default=str).encode() + b"\n")


def log_bug(error: BaseException) -> None:
    """Say where it was raised, but not its message, which may quote a request."""
    stack = [f"{each.filename}:{each.lineno}" for each in traceback.extract_tb(error.__traceback__)]
    log("internal_error", "error", error=type(error).__name__, stack=stack)
