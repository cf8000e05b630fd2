"""Scheduled retraining and pruning."""

from typing import Self

from pydantic import Field, model_validator

from floorcast.settings.section import Section


class RetrainSettings(Section):
    window_days: float = Field(default=7, gt=0, le=3650)
    min_rows: int = Field(default=2000, ge=1000)
    # A window with more rows of one auction is sampled evenly.
    max_rows: int = Field(default=10_000_000, ge=10_000)
    # TF Serving keeps the newest two loaded.
    keep_versions: int = Field(default=10, ge=2)
    # None keeps every log.
    keep_log_days: int | None = Field(default=None, le=36_500)

    @model_validator(mode="after")
    def _logs_outlast_the_window(self) -> Self:
        if self.keep_log_days is not None and self.keep_log_days < self.window_days:
            raise ValueError("keep_log_days must be at least window_days")
        return self
