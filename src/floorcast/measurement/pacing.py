"""Whether a bidder paces a budget, from how its spend follows the traffic from day to day.

With a fixed budget, it takes a smaller share of a busy day: that same day if it paces by the hour,
or the next if it corrects itself overnight.
"""

import numpy as np
import polars as pl

FEWEST_DAYS = 6
# A day with less than this share of the usual traffic is only a part of a day.
WHOLE_DAY = 0.5
# A score of this many standard errors seems to show pacing, and one of the second clearly does.
SEEMS_TO_PACE, CLEARLY_PACES = 1.5, 4.0
# Spend that follows the traffic less than this, where 1 is in step with it, is taken to be paced.
MOST_FOLLOWING = 0.85


def pacing_scores(spend: pl.DataFrame) -> pl.DataFrame:
    """The `pacing` of each `bidder` that the days can show it for, in standard errors.

    Each row has a `day`, that day's `requests` in all, and what one bidder `spent` on it.
    """
    usual = pl.col("requests") >= WHOLE_DAY * pl.median("requests")
    days = (
        spend.filter(usual, pl.col("spent") > 0)
        .sort("day")
        .pivot("bidder", index=["day", "requests"], values="spent")
    )
    names = [name for name in days.columns[2:] if not days[name].has_nulls()]
    if days.height < FEWEST_DAYS or len(names) < 3:
        return pl.DataFrame(schema={"bidder": pl.String, "pacing": pl.Float64})
    traffic, spent = np.log(days["requests"].to_numpy()), np.log(days[names].to_numpy())
    # Changes from day to day, since floors and campaigns move the levels for weeks on end.
    traffic, spent = np.diff(traffic), np.diff(spent, axis=0)
    shares = (spent - np.median(spent, axis=1, keepdims=True))[1:]
    busy = np.column_stack([traffic[1:], traffic[:-1]])
    inverse = np.linalg.pinv(busy.T @ busy, hermitian=True)
    weights = inverse @ busy.T @ shares
    noise = np.square(shares - busy @ weights).sum(axis=0) / (len(shares) - 2)
    # A few days say little of one bidder's noise, so it is at least that of the usual bidder.
    error = np.sqrt(np.maximum(noise, np.median(noise)) * inverse.sum() + 1e-12)
    # Most bidders may be paced, so those that follow the traffic best are taken to be in step.
    following = weights.sum(axis=0)
    following += 1 - np.quantile(following, 0.7)
    varies = traffic.std() > 0.02
    return pl.DataFrame({"bidder": names, "pacing": varies * (MOST_FOLLOWING - following) / error})
