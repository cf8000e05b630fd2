"""Notices changes to a running gateway's settings file."""

from collections.abc import Mapping
from pathlib import Path

from floorcast.errors import FloorcastError
from floorcast.server.log import log
from floorcast.server.process.messages import with_options
from floorcast.settings import Settings, parse_settings
from floorcast.settings.serve import FIXED_AT_START


class SettingsFile:
    def __init__(self, path: Path, options: Mapping[str, object]) -> None:
        self.path, self._options = path, options
        # Its bytes, or why it cannot be read.
        self._content: bytes | str | None = None
        self._is_new = True

    def poll(self, current: Settings) -> Settings | None:
        """The settings, once after each change. Raises FloorcastError if they must be refused."""
        # By content and by name, since Kubernetes updates a file by swapping a symlink above it.
        previous = self._content
        try:
            self._content = self.path.read_bytes()
        except OSError as error:
            self._content = str(error.strerror)
        # Wait until it holds still: a half-written file may be valid, and lack its guardrails.
        was_new, self._is_new = self._is_new, self._content != previous
        if self._is_new or not was_new:
            return None
        if isinstance(self._content, str):
            raise FloorcastError(f"{self.path}: {self._content}")
        stated = parse_settings(self._content, self.path)
        settings = with_options(stated, self._options)
        # A failed write or a full disk leaves a file empty, which would drop every guardrail.
        if not stated.model_fields_set and settings.model_dump() != current.model_dump():
            advice = "to go back to the defaults, leave the line [policy] in it"
            raise FloorcastError(f"{self.path}: has been emptied; {advice}")
        fixed = {key: getattr(current.serve, key) for key in FIXED_AT_START}
        if changed := [key for key in fixed if getattr(settings.serve, key) != fixed[key]]:
            log("restart_needed", "warning", keys=[f"serve.{key}" for key in changed])
        return with_options(settings, fixed)
