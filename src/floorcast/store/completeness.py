"""Tells the hours that can be used from those whose reports are partial or still arriving."""

import math
from collections import defaultdict
from datetime import UTC, datetime
from statistics import median

import numpy as np
import polars as pl

from floorcast.arrays import Floats
from floorcast.auction import WELL_BELOW, look_net
from floorcast.store.balance import ERRORS, ArmCounts, bias_in, is_complete, one_arm_is_short
from floorcast.store.columns import UNDATED, hour_of
from floorcast.store.sql import Sql

DAY_HOURS = 24
# Reports may still be on their way for this many of a log's last hours.
LAST_HOURS = 2
# A last hour waits while its share reported is this much below that of earlier ones. It also
# waits while its log odds of selling are this far from theirs.
SHORTFALL, FILL_CHANGE = 0.03, 0.3
# Leaving out more than this share of a day's rows, and this many, would pick among its outcomes.
MOST_CONTRADICTED, FEW_CONTRADICTED = 0.1, 20
# Callers name the arms, so there could be any number. Past this many in an hour, the rest are one.
MOST_ARMS = 100
STILL_ARRIVING, NOT_REPORTED = "reports are still arriving", "nothing was reported"
NET_PRICES, CONTRADICTIONS = "prices are below their floors", "many bids contradict their outcome"

# What `judge_hours` gives. The last three say why an hour cannot be used, and are null if it can:
# to count its revenue, to learn from it, and to show that a model loses.
HOURS = pl.Schema(
    {"auction": pl.String(), "_hour": pl.Int64(), "priced": pl.Int64(), "reported": pl.Int64()}
    | dict.fromkeys(("revenue", "learning", "brake"), pl.String())
)
# For each arm, the counts of `ArmCounts` but its last, and then `below` and `contradicted`.
Hour = dict[str | None, Floats]
PRICED, _, _, REPORTED, SOLD, BELOW, CONTRADICTED = range(COUNTS := 7)


def hourly_counts(rows: Sql) -> Sql:
    """What was reported, for each hour, auction and arm. Outside the experiment, that is ''."""
    return t"""
        SELECT _hour, auction, CASE WHEN rank > {MOST_ARMS} THEN '?' ELSE arm END AS arm,
            sum(COLUMNS(['reported', 'sold', 'below', 'contradicted']))::BIGINT
        FROM (
            SELECT _hour, auction, coalesce(arm, '') AS arm, count(*) AS reported,
                count(*) FILTER (sold) AS sold,
                count(*) FILTER (price < {WELL_BELOW} * floor AND averaged IS NOT TRUE) AS below,
                count(*) FILTER (_contradicted) AS contradicted,
                row_number() OVER (PARTITION BY _hour, auction ORDER BY count(*) DESC) AS rank
            FROM {rows} AS outcomes WHERE outcomes.sold IS NOT NULL GROUP BY 1, 2, 3
        ) GROUP BY ALL
    """


def judge_hours(reported: pl.DataFrame, priced: pl.DataFrame) -> pl.DataFrame:
    """A row of HOURS for each auction and hour, from `hourly_counts` and `read_priced`."""
    rows = []
    for auction, hours in _by_auction(reported, priced).items():
        unreported = {at for at, hour in hours.items() if not _total(hour)[REPORTED]}
        judged = {at: hours[at] for at in sorted(hours.keys() - unreported - {UNDATED})}
        counts = {at: _arm_counts([hour]) for at, hour in judged.items()}
        partial = _partial_hours(judged, counts) | dict.fromkeys(unreported, NOT_REPORTED)
        unsound = _unsound_hours(hours)
        for at, hour in hours.items():
            reason = partial.get(at)
            biased = reason not in (None, STILL_ARRIVING, NOT_REPORTED)
            # A model learns from each row by itself, so the arms' shares need not be right.
            learning = None if biased and is_complete(counts[at]) else reason
            # Calls that nobody reports, such as a monitor's, cannot make a model seem to lose.
            brake = None if biased and one_arm_is_short(counts[at]) else reason
            sizes = map(round, _total(hour)[[PRICED, REPORTED]])
            rows.append((auction, at, *sizes, reason, unsound.get(at, learning), brake))
    return pl.DataFrame(rows, HOURS, orient="row").sort("_hour", "auction")


def _by_auction(reported: pl.DataFrame, priced: pl.DataFrame) -> dict[str | None, dict[int, Hour]]:
    found: dict[str | None, dict[int, Hour]] = defaultdict(lambda: defaultdict(dict))
    for at, auction, arm, *counts in reported.iter_rows():
        found[auction][at][arm] = np.array([0, 0, 0, *counts], float)
    for at, auction, arm, *counts in priced.iter_rows():
        found[auction][at].setdefault(arm, np.zeros(COUNTS))[:REPORTED] = counts
    for hour in (hour for hours in found.values() for hour in hours.values()):
        # Dry runs are seldom meant to be reported. They count where reports exceed the rest.
        dry_runs, total = hour.pop(None, np.zeros(COUNTS)), _total(hour)
        if total[REPORTED] > (1 + SHORTFALL) * total[PRICED]:
            hour[""] = hour.get("", 0) + dry_runs
    return found


def _total(hour: Hour) -> Floats:
    return sum(hour.values(), np.zeros(COUNTS))


def _arm_counts(hours: list[Hour]) -> ArmCounts:
    arms = sorted({arm or "" for hour in hours for arm in hour})
    totals = np.array([sum(hour[arm] for hour in hours if arm in hour) for arm in arms])
    return ArmCounts._make([*totals.T[:BELOW], np.array([arm != "" for arm in arms], float)])


def _partial_hours(hours: dict[int, Hour], counts: dict[int, ArmCounts]) -> dict[int, str | None]:
    """For the hours of one auction that have reports, in order: why they are no fair sample."""
    counted = [at for at in hours if counts[at].priced.any()]
    short = [at for at in counted if not is_complete(counts[at])]
    reasons = {at: bias_in(counts[at]) for at in counted}
    # A day shows what its hours are too quiet to, so those that look alike are judged together.
    alike = defaultdict(list)
    for at in short:
        alike[at // DAY_HOURS, reasons[at]].append(at)
    for together in alike.values():
        reasons |= dict.fromkeys(together, bias_in(_arm_counts([hours[at] for at in together])))

    now = hour_of(datetime.now(UTC))
    newest = max((at for at in hours if at <= now), default=now)
    last = [at for at in hours if newest - LAST_HOURS < at <= newest]
    earlier = [at for at in hours if at <= newest - LAST_HOURS][-DAY_HOURS:]
    for at in last:
        before = earlier or [each for each in last if each < at]
        before = [each for each in before if not reasons.get(each)]
        change = _clear_fill_change(hours[at], [hours[each] for each in before])
        # A count that is complete can still hold reports of no sale that wins will replace.
        late = change < 0 or (change > 0 and (at in short or at not in counted))
        if at in short:
            late |= _falls_short(counts[at], [counts[each] for each in before if each in counted])
        if late and not reasons.get(at):
            reasons[at] = STILL_ARRIVING
    return reasons


def _unsound_hours(hours: dict[int, Hour]) -> dict[int, str]:
    """Those whose money is real, but whose prices would teach a model something false."""
    totals = {at: _total(hour) for at, hour in hours.items()}
    days: dict[int, Floats] = defaultdict(lambda: np.zeros(COUNTS))
    for at, total in totals.items():
        days[at // DAY_HOURS] += total
    reasons = {}
    for at, total in totals.items():
        day = days[at // DAY_HOURS]
        if look_net(total[BELOW], total[SOLD]):
            reasons[at] = NET_PRICES
        elif any(
            each[CONTRADICTED] > max(MOST_CONTRADICTED * each[REPORTED], FEW_CONTRADICTED)
            for each in (total, day)
        ):
            reasons[at] = CONTRADICTIONS
    return reasons


def _falls_short(hour: ArmCounts, before: list[ArmCounts]) -> bool:
    if not before:
        return False
    share = min(median(each.reported.sum() / each.priced.sum() for each in before), 1)
    expected = share * hour.priced.sum()
    chance = ERRORS * math.sqrt(expected * (1 - share))
    return bool(hour.reported.sum() < (1 - SHORTFALL) * expected - chance)


def _clear_fill_change(hour: Hour, before: list[Hour]) -> float:
    """In the log odds of selling, or 0 if it is small.

    By the control arm if there is one, since a model that fails more is no sign of lateness.
    """
    if not before:
        return 0
    arms = ["control"] if "control" in hour else list(hour)
    # Half a row on each side keeps the logs finite.
    own, *others = (
        sum((_sold_and_unsold(each[arm]) for arm in arms if arm in each), np.full(2, 0.5))
        for each in (hour, *before)
    )
    usual, by_hour = np.sum(others, axis=0), np.array(others)
    change = math.log(own[0] / own[1] * usual[1] / usual[0])
    # Fill has a daily rhythm, so the earlier hours differ by more than chance too.
    rhythm = np.log(by_hour[:, 0] / by_hour[:, 1]).var() - (1 / by_hour).sum(axis=1).mean()
    spread = math.sqrt((1 / own).sum() + (1 / usual).sum() + max(rhythm, 0))
    return change if abs(change) > max(FILL_CHANGE, ERRORS * spread) else 0


def _sold_and_unsold(counts: Floats) -> Floats:
    return np.array([counts[SOLD], counts[REPORTED] - counts[SOLD]])
