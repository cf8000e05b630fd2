"""Apart from the simulator, so that the command line starts quickly."""

from enum import StrEnum


class BidderResponse(StrEnum):
    """How a simulated first-price bidder reacts to a floor that it can afford."""

    NONE = "none"  # its bid stays as it is
    MEET = "meet"  # it raises a lower bid to the floor
    OVERSHOOT = "overshoot"  # it usually raises a lower bid to a little above the floor
    RESHADE = "reshade"  # it shades only the part of its value that is above the floor
    MIXED = "mixed"  # each bidder has one of these styles
    VARIED = "varied"  # a dozen bidders of other kinds, drawn by the seed; see varied_bidders.py
