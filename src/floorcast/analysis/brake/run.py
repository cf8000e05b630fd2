"""One run of the brake: test each auction, pause those that lose, and say if it could not see."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from floorcast.analysis.brake.rule import FEWEST_UNITS, clearest_loss
from floorcast.analysis.uplift.totals import named_arms
from floorcast.auction import Auction
from floorcast.model_store.brake_runs import note_brake_run
from floorcast.model_store.pause import Brake, pause, read_brake
from floorcast.settings import Settings
from floorcast.store.columns import hour_of
from floorcast.store.completeness import NOT_REPORTED, STILL_ARRIVING

# The brake is blind if it lacks most of the impressions of this many of the latest hours.
RECENT_HOURS = 3


def apply_brakes(
    totals: pl.DataFrame,
    hours: pl.DataFrame,
    models_dir: Path,
    before: Mapping[Auction, Brake],
    settings: Settings,
) -> tuple[dict[Auction, Brake], list[Auction]]:
    """How each auction stands, and those that the brake cannot see.

    `totals` were cut for the states `before`, and `hours` are the store's. Rows that name no
    auction count for both.
    """
    states, blind = {}, []
    for auction, state in before.items():
        own = pl.col("auction").fill_null(auction) == auction
        rows = totals.filter(own, "testable")
        if state.since:
            rows = rows.filter(pl.col("period") >= state.since)
        rate, arms = settings.uplift.false_alarm_rate, named_arms(settings)
        loss = None if state.paused else clearest_loss(rows, rate, arms)
        # Someone may have resumed it while the logs were being read.
        if loss and loss.margin >= 0 and read_brake(models_dir, auction) == state:
            pause(models_dir, auction, str(loss))
        if (stored := read_brake(models_dir, auction)).paused:
            states[auction] = stored
            continue
        reason = "it is not clearly losing to control"
        if cause := _blindness(hours.filter(own), rows):
            blind.append(auction)
            reason = f"the brake CANNOT SEE whether it is losing, because {cause}"
        elif not loss:
            reason = "there is too little new traffic to test"
        states[auction] = Brake(False, stored.since, reason)
    note_brake_run(models_dir, blind)
    return states, blind


def _blindness(hours: pl.DataFrame, totals: pl.DataFrame) -> str | None:
    """Why a loss in the latest hours could go unnoticed. Reports that are on their way do not."""
    if (requests := totals["requests"].sum()) >= FEWEST_UNITS and totals["sold"].sum() == requests:
        return "every row is a sale. Report the unsold impressions too"
    hour, reason = pl.col("_hour"), pl.col("revenue")
    hours = hours.filter(hour <= hour_of(datetime.now(UTC)))
    hours = hours.filter(~((hour == hour.max()) & reason.eq_missing(NOT_REPORTED)))
    hours = hours.with_columns(size=pl.max_horizontal("priced", "reported"))
    # An hour that waits for its reports neither shows nor hides anything yet.
    recent = hours.filter(reason.ne_missing(STILL_ARRIVING)).filter(
        hour > hour.max() - RECENT_HOURS
    )
    unseen = recent.filter(reason.is_not_null())
    if unseen["size"].sum() <= max(float(recent["size"].sum()) / 2, FEWEST_UNITS):
        return None
    return (
        f"in the latest hours {unseen.sort('size')['revenue'][-1]}. Report every impression that "
        "is priced, and set dry_run on calls that will not be reported, such as a monitor's"
    )
