"""Whether a bidder has learned its usual floor, from the auctions that told it a lower one.

Such a bidder bids just above the usual floor, and hardly ever just below, whatever it is told. That
leaves a notch in its bids. A notch proves learning. Its absence proves nothing, since a bidder
whose beliefs are blurred leaves none.
"""

import polars as pl

# Bids are counted in two bins on each side of the usual floor, each this wide in logs.
BIN_WIDTH = 0.11
# The floor that was told must be this far below, so that the bids that it lifts reach no bin.
LEAST_GAP = 1.36
# Bids rise by this factor at a notch, beyond their trend on either side of it.
LEAST_JUMP = 1.25
# With fewer bids in the bins, a notch could hide.
FEWEST_BIDS = 60
# A bidder that only outbids rivals who have learned the floor has a notch too, but less than this
# share of its bids lies just above it.
LEAST_CROWD = 0.04


def notch_scores(bids: pl.DataFrame) -> pl.DataFrame:
    """The `notch` of each `bidder` that has enough bids to show one, and its `depth`.

    The first is in standard errors, and the second is the share of the bids that is missing.

    Each row has the `floor` that the bidder was told, its `usual` floor, and its `price`.
    """
    price, usual = pl.col("price"), pl.col("usual")
    # A habit of round prices makes a false notch at a round floor, so those prices do not count.
    unit = (5 * 10 ** (usual / 50).log10().ceil() / 10).clip(0.05)
    is_round = (price / unit - (price / unit).round()).abs() < 1e-6
    told_less = bids.filter(usual > 0, usual >= LEAST_GAP * pl.col("floor"), price > 0, ~is_round)
    place = ((price / usual).log() / BIN_WIDTH + 1e-9).floor()
    counts = told_less.group_by("bidder").agg(
        ((place == at).sum() + 0.5).alias(name)
        for at, name in enumerate(("far_below", "below", "above", "far_above"), start=-2)
    )
    counts = counts.join(told_less.group_by("bidder").len(), "bidder")
    far_below, below, above, far_above = (pl.col(name) for name in counts.columns[1:5])
    trend = ((below / far_below).log() + (far_above / above).log()) / 2
    jump = (above / below / LEAST_JUMP).log() - trend.clip(0)
    # The variance of the log of a count is one over that count. An empty bin must not hide a notch.
    error = (4 / (above + below)).sqrt()
    enough = counts.filter(far_below + below + above + far_above >= FEWEST_BIDS)
    crowded = above >= LEAST_CROWD * pl.col("len")
    return enough.select("bidder", notch=crowded * jump / error, depth=1 - below / above)
