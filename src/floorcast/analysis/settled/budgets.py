"""How much of a seeming gain is spend that budgets only moved between cells.

A bidder with a budget that pays more in the model's cells bids less everywhere, the held-out cells
included. Those then earn less than they would have without floorcast, and flatter the others.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from floorcast.arrays import Floats
from floorcast.estimate import Estimate

# Rivals take up part of what a paced bidder leaves, so this share of the moved spend is no gain.
NO_GAIN_SHARE, ITS_DOUBT = 0.7, 0.15
# Before any evidence, these are the odds that a bidder paces a budget.
PRIOR_ODDS = 0.3
# How far a bidder's spend in an hour moves over weeks, in logs: with a budget, and with none.
PACED_DRIFT, FREE_DRIFT = 0.03, 0.12
# Even a budget is this often changed, or left unspent.
CHANGED_BUDGETS = 0.3
# With no bidder named, budgets may have moved this share of a gain without leaving a sign.
UNSEEN_SHARE = 0.3


class Moved(NamedTuple):
    amount: Estimate
    bidders: list[str]


def moved_spend(bidders: pl.DataFrame, pacing: pl.DataFrame, gain: float, fall: float) -> Moved:
    """The part of `gain` that does not count. `fall` is what all cells would have lost at the rate
    of the held-out ones.

    Each `bidder` has what it `paid` and was `expected` to pay, in the `held_` cells and the others,
    and the `growth` of its spend in an hour.
    """
    bidders = bidders.filter(
        pl.col("held_expected") > 0, pl.col("held_paid") > 0, pl.col("expected") > 0
    )
    if bidders.height < 2:
        # The held-out cells may have fallen with the market, or because budgets left them.
        most = gain * np.clip(fall / gain, UNSEEN_SHARE, 1) if gain else 0.0
        return Moved(Estimate(0, min(most, 0), max(most, 0)), [])
    bidders = bidders.join(pacing, "bidder", "left").sort("bidder")
    growth = np.log(bidders["growth"].to_numpy())
    stood_still = _density(growth, PACED_DRIFT) / _density(growth - np.median(growth), FREE_DRIFT)
    odds = PRIOR_ODDS * (CHANGED_BUDGETS + (1 - CHANGED_BUDGETS) * stood_still)
    odds *= np.exp(bidders["pacing"].fill_null(0).clip(-3, 5).to_numpy())
    chances = odds / (1 + odds)
    held_growth = pl.col("held_paid") / pl.col("held_expected")
    extra = bidders.select(pl.col("paid") - pl.col("expected") * held_growth).to_series().to_numpy()
    moved = float(chances @ extra)
    variance = NO_GAIN_SHARE**2 * (chances * (1 - chances)) @ extra**2 + (ITS_DOUBT * moved) ** 2
    amount, margin = NO_GAIN_SHARE * moved, 2 * float(np.sqrt(variance))
    return Moved(
        Estimate(amount, amount - margin, amount + margin),
        bidders["bidder"].filter(chances > 0.5).to_list(),
    )


def _density(values: Floats, spread: float) -> Floats:
    """A bell with heavy tails, up to a constant."""
    return np.asarray((1 + (values / spread) ** 2 / 6) ** -3.5 / spread)
