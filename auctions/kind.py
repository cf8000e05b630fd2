"""Kinds of auction and of bidder. Nothing heavy is imported, so that commands start quickly."""

from enum import StrEnum


class Auction(StrEnum):
    FIRST = "first"
    SECOND = "second"

    @property
    def wire_number(self) -> int:
        """Its value in the `floorcast.v1.Auction` enum."""
        return 1 if self is Auction.FIRST else 2

    @property
    def model_name(self) -> str:
        """Its folder among the models, and its name in TF Serving."""
        return f"{self}_price"


class Response(StrEnum):
    """How a simulated first-price bidder reacts to a floor that it can afford."""

    NONE = "none"  # its bid stays as it is
    MEET = "meet"  # it raises a lower bid to the floor
    OVERSHOOT = "overshoot"  # it usually raises a lower bid to a little above the floor
    RESHADE = "reshade"  # it shades only the part of its value that is above the floor
    MIXED = "mixed"  # each bidder has one of these styles
