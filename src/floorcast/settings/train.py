"""Training and hyperparameters."""

from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeFloat, PositiveInt

from floorcast.settings.section import Section


class TrainSettings(Section):
    min_count: PositiveInt = 5
    max_values: PositiveInt = 200_000
    # Where the hashed rows wait between passes. The system's temporary folder by default.
    scratch_dir: Path | None = None
    checkpoint_seconds: NonNegativeFloat = 10
    # Hyperparameters by model name. Each model checks its own.
    models: dict[str, dict[str, Any]] = Field(default_factory=dict)
