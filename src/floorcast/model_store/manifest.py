"""What a model version says about itself. This is format 3 of the model folder."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from floorcast.auction import Auction

# Format 1 lacks the manifest's own checksum, and may have a REVENUE curve but no measured one.
# Format 2 has no climb.
FORMAT_VERSION = 3

# TF Serving ignores whatever else is in assets.extra.
MANIFEST_FILE = "assets.extra/manifest.json"
VOCABULARY_FILE = "assets.extra/vocabulary.npy"
REVENUE_CURVE_FILE = "assets.extra/revenue_curve.npz"
CLIMB_FILE = "assets.extra/climb.npz"
LITERT_FILE = "assets.extra/model.tflite"
BIDDER_TRAITS_FILE = "assets.extra/bidders.npz"
BIDDER_LITERT_FILE = "assets.extra/bidders.tflite"
WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"

# The serving signature maps int32 [rows, columns] to float32 [rows, curves, prices].
INPUT_NAME = "ids"
OUTPUT_NAME = "curves"
SINGLE_SIGNATURE, BIDDER_SIGNATURE = "serving_default", "bidders"

# Keeps a price such as 0.07, which is a hair above 7 ticks in binary, on its own tick.
TICK_TOLERANCE = 1e-6


class Curve(StrEnum):
    TOP = "top"  # P(top bid < price): the failure rate
    SECOND = "second"  # P(second bid < price)
    REVENUE = "revenue"  # format 1 only: what the auction earns at that floor


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    format_version: int = FORMAT_VERSION
    model: str
    auction: Auction
    currency: str
    # Whose bids the log described: "exchange", "header", or None if it did not say.
    demand: str | None
    columns: tuple[str, ...]
    curves: tuple[Curve, ...]
    supports_revenue: bool
    # Whether the failure rates count on bidders raising their bids to meet a floor.
    lifts_bids: bool = False
    # The grid of prices, as whole ticks. A tick is the finest step that bids take.
    ticks: tuple[int, ...]
    ticks_per_unit: int = Field(gt=0)
    # Where each price of the grid would be if bids did not pile up. Drift moves curves along this.
    smooth_log_prices: tuple[float, ...]
    supported_range: tuple[float, float]
    # Hashes of the media types that it knows. Empty if the log named none.
    media_types: tuple[int, ...]
    trained_at: datetime
    rows: int
    latest_row: datetime | None
    validation_loss: float
    hyperparameters: dict[str, Any]
    # Those that followed the model's name, as in `--model landscape:prices=64`. None in format 1.
    given_hyperparameters: dict[str, Any] | None = None
    # The SHA-256 of every other file of the version.
    checksums: dict[str, str] = Field(default_factory=dict)

    @property
    def bidders_respond(self) -> bool:
        return self.lifts_bids or Curve.REVENUE in self.curves
