"""Scheduled retraining and pruning."""

from typing import Self

from pydantic import Field, model_validator

from floorcast.settings.section import Section


class RetrainSettings(Section):
    """Scheduled retraining, and the pruning of old models and logs."""

    window_days: float = Field(default=7, gt=0, le=3650)
    """How many days of rows to train on, back from the newest row."""
    min_rows: int = Field(default=2000, ge=1000)
    """With fewer new rows than this, nothing is trained."""
    max_rows: int = Field(default=10_000_000, ge=10_000)
    """A window with more rows of one auction is sampled evenly."""
    keep_versions: int = Field(default=10, ge=2)
    """How many of the newest versions are never removed. TF Serving keeps two loaded."""
    keep_log_days: int | None = Field(default=None, le=36_500)
    """How many days of a gateway's logs to keep. The default keeps them all. It must be at least
    `window_days`, and the brake wants 31 or more."""

    @model_validator(mode="after")
    def _logs_outlast_the_window(self) -> Self:
        if self.keep_log_days is not None and self.keep_log_days < self.window_days:
            raise ValueError("keep_log_days must be at least window_days")
        return self
