"""What a floor for each bidder would earn against other floors, from rows that drew one for each.

The bidder model's own estimate is the starting point. Each bidder's random floor then shows how
the model's error in what that bidder adds changes with its floor. The error is taken as a parabola
in the log floor, which may differ from row to row: each row's is weighted by a contrast of the two
floors whose mean, over the draws, is the difference between the parabola's values at them.
"""

import numpy as np
import polars as pl

from floorcast.arrays import Flags, Floats
from floorcast.evaluation.floor_change import Z_95, FloorChange, Gain, by_placement
from floorcast.logs.bids import entries_of
from floorcast.logs.keys import key
from floorcast.logs.schema import best_header_bid, with_absent
from floorcast.measurement.explored import FEWEST_ROWS, LARGE_CENTRES, LARGE_LEVELS
from floorcast.pricing.bidder_table import by_bidder, probe_bidders
from floorcast.pricing.pricer import Pricer

BY_BIDDER = "random floors for each bidder"
# What the model says of floors beyond those tried has this standard error, as a share of itself.
BEYOND_ERROR = 0.2
TRIED_SHARE = 0.01


def bidder_change(
    pricer: Pricer, log: pl.DataFrame, names: list[str], floors: Floats, others: Floats
) -> FloorChange | None:
    """`log` has complete bids that were drawn. Floors are [rows, bidders], and NaN if not asked."""
    entries, header_bid = entries_of(log["bids"]), best_header_bid(log).to_numpy()[:, None]
    told, bids, centres = (
        by_bidder(entries, name, log.height, names) for name in ("floor", "price", "centre")
    )
    actual = probe_bidders(pricer, log, names, told)
    known = ~np.isnan(actual.expected_revenue)
    if known.sum() < FEWEST_ROWS:
        return None
    # Large bids are cut off, since their size is mostly luck and no floor near the centre moves it.
    level = probe_bidders(pricer, log, names, told * 0).expected_revenue
    large = np.fmax(LARGE_LEVELS * level[:, None], LARGE_CENTRES * centres)
    errors = np.nan_to_num(_added_by_each(bids, header_bid, large) - actual.contributions)

    corrections, tried = np.zeros(log.height), [floors.copy(), others.copy()]
    # The header bid cuts off the lower draws, so rows are grouped by how far it does.
    cuts = np.nan_to_num(3 * header_bid / (centres + 0.01)).clip(0, 4).round()
    for cut in np.unique(cuts):
        cells = (cuts == cut) & ~np.isnan(centres + floors + others)
        if cells.sum() < FEWEST_ROWS:
            continue
        centre = centres[cells] + 0.01
        drawn, *asked = (np.log((each[cells] + 0.01) / centre) for each in (told, floors, others))
        ends = np.quantile(drawn, [TRIED_SHARE, 1 - TRIED_SHARE])
        drawn, new, old = (np.vander(each.clip(*ends), 3) for each in (drawn, *asked))
        weights = np.einsum(
            "ei,ei->e", (new - old) @ np.linalg.pinv(drawn.T @ drawn / len(drawn), 1e-6), drawn
        )
        corrections += np.bincount(np.nonzero(cells)[0], weights * errors[cells], log.height)
        for within, each in zip(tried, (new, old), strict=True):
            within[cells] = (centre * np.exp(each[:, 1]) - 0.01).clip(0)

    new, old, new_within, old_within = (
        probe_bidders(pricer, log, names, each).expected_revenue
        for each in (floors, others, *tried)
    )
    earned = np.fmax(log["price"].fill_null(0.0).to_numpy(), header_bid[:, 0])
    base, changes = earned + old - actual.expected_revenue, new - old + corrections
    moved = ~np.isclose(floors, tried[0], equal_nan=True) & (floors != others)
    request = key("request_id").fill_null(pl.int_range(pl.len(), dtype=pl.UInt64))
    requests = with_absent(log, "request_id").select(request.rank("dense")).to_series().to_numpy()

    def gain(rows: Flags) -> Gain | None:
        rows = rows & known
        if not base[rows].sum() > 0:
            return None
        value = changes[rows].sum() / base[rows].sum()
        luck = np.bincount(requests[rows], (changes - value * base)[rows])
        beyond = BEYOND_ERROR * (new - old - new_within + old_within)[rows].sum()
        margin = Z_95 * np.sqrt(luck @ luck + beyond**2) / base[rows].sum()
        share = moved[rows].sum() / max(np.isfinite(floors[rows]).sum(), 1)
        return Gain(*map(float, (value, value - margin, value + margin, share)))

    return by_placement(log, BY_BIDDER, lambda parts: [gain(rows) for rows in parts])


def _added_by_each(bids: Floats, header_bid: Floats, large: Floats) -> Floats:
    """How much less each auction would have earned without each bidder."""
    bids = np.nan_to_num(bids)
    runner_up = np.sort(np.hstack([bids, header_bid]), axis=1)[:, [-2]]
    return np.asarray((np.minimum(bids, large) - runner_up).clip(0))
