"""Training and hyperparameters."""

from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeFloat, PositiveInt

from floorcast.settings.section import Section


class TrainSettings(Section):
    """Training, and the room that it needs."""

    min_count: PositiveInt = 5
    """How often a value must be seen to be learned."""
    max_values: PositiveInt = 200_000
    """How many values each field keeps."""
    scratch_dir: Path | None = None
    """Where rows wait while a command works through a large log. The default is the system's
    temporary folder. Use a disk, not memory."""
    checkpoint_seconds: NonNegativeFloat = 10
    """The least time between checkpoints."""
    models: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """A table of hyperparameters for each model, by its name."""
