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
    LEARNING = "learning"  # bidders learn from day to day, each as its BidderKind says


class BidderKind(StrEnum):
    """How a bidder of a learning market comes by its bids."""

    FIXED = "fixed"  # it bids a constant share of its value
    READS = "reads"  # it learns its rivals' bids, and takes the request's floor as a limit
    LEARNS = "learns"  # it learns the price to beat, floors included, and never reads a floor
    SMOOTH = "smooth"  # the same, with blurred beliefs
    BOTH = "both"  # it learns the price to beat, and also reads the request's floor
    AVERAGES = "averages"  # it follows a running average of the price to beat
    BANDIT = "bandit"  # it tries shares of its value, and favours the one that pays best
    PACED = "paced"  # it reads floors, and scales its values to spend a daily budget
