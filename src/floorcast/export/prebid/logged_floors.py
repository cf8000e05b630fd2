"""The publisher's current floors as the log shows them, as a table of rules."""

import itertools
from collections.abc import Sequence

import numpy as np
import polars as pl

from floorcast.errors import FloorcastError
from floorcast.export.prebid.fields import MOST_FIELDS, Fields
from floorcast.export.prebid.rule_table import BIDDER, DECIMALS, RuleTable, column
from floorcast.export.prebid.rules import exact_rules
from floorcast.ingest.prebid.ad_unit_column import ANY

# A publisher's floors might differ by any of these, so a refusal looks among them for the cause.
SUSPECTS = (
    "placement_id", "domain", "country", "device", "media_type", "ad_size", "publisher_id",
    "browser", "os", "region", "channel", "section", "ad_position", "bandwidth", "hour",
)  # fmt: skip
# A rule takes the median of this many of its latest floors. That follows a recent change of floor,
# and is not misled by a few stray rows.
LATEST = 25
# A further field must cut the unexplained changes of floor to this share. Less could be luck.
WORTH_A_FIELD = 0.8


def with_logged_floors(lookups: pl.DataFrame, default_floor: pl.Series) -> pl.DataFrame:
    """Add `logged`: the current floor that a lookup shows, by the best evidence for its placement.

    That is a stated current floor, else the default, else control's floor, else the one in use.
    """
    arm, floor = pl.col("arm"), pl.col("floor")
    itemised = pl.col("stated").is_not_null().any().over("row")
    stated = pl.when(itemised).then("stated").otherwise("current_floor")
    # With an experiment running, no arm and no floor means that the floors had not loaded.
    loaded = (floor > 0) | arm.is_null().all()
    in_use = pl.when(arm.is_null()).then(loaded).otherwise(~arm.is_in(["control", "explore"]))
    evidence = [
        stated,
        pl.lit(default_floor),
        pl.when((arm == "control") & (floor > 0)).then(floor),
        pl.when(in_use & pl.col("real")).then(floor),
    ]
    names = [f"evidence_{rank}" for rank in range(len(evidence))]
    lookups = lookups.with_columns(**dict(zip(names, evidence, strict=True)))
    place = ("placement_id", "domain")
    has_stated = pl.col(names[0]).is_not_null().any()
    logged = (
        pl.when(pl.when("real").then(has_stated.over(place)).otherwise(has_stated))
        .then(names[0])
        .when(pl.col(names[1]).is_not_null())
        .then(names[1])
        .when(pl.col(names[2]).is_not_null().any().over(place))
        .then(names[2])
        .otherwise(names[3])
    )
    return lookups.with_columns(logged=logged.round(DECIMALS)).drop(names)


def fit_logged_floors(lookups: pl.DataFrame, fields: Fields, most_rules: int) -> RuleTable:
    """The fewest fields and rules that give the `logged` floors. `lookups` are in time order."""
    known = lookups.drop_nulls("logged").with_columns(hour=pl.col("timestamp").dt.hour())
    usable = tuple(field for field in fields.usable if field != BIDDER)
    if known.is_empty():
        return RuleTable(usable[:1], {(ANY,): 0.0})
    chosen = _fewest_fields(known, usable)
    columns = [column(field) for field in chosen]
    _refuse_if_explained(known, columns, fields)
    cells = known.group_by(columns, maintain_order=True).agg(
        pl.col("logged").tail(LATEST).quantile(0.5, "lower"), weight=pl.len()
    )
    keys, floors, weights = cells.select(columns).rows(), [*cells["logged"]], [*cells["weight"]]
    if (anything := (ANY,) * len(chosen)) not in keys:
        keys, floors, weights = [*keys, anything], [*floors, np.nan], [*weights, 0]
    rules = exact_rules(keys, np.array(floors), np.array(weights, float), [], most_rules)
    if rules is None:
        raise FloorcastError(
            f"the floors in the log need more than {most_rules} rules, by {', '.join(chosen)}. "
            "Give your floors file with --current, or raise prebid.max_rules"
        )
    return RuleTable(chosen, rules).without_idle_fields()


def _change_rate(known: pl.DataFrame, columns: Sequence[str]) -> tuple[float, int]:
    """The share of floors that differ from the last with the same values, and how many had one."""
    differs = pl.col("logged") != pl.col("logged").shift()
    found = known.select(differs.over(columns)).to_series().drop_nulls()
    return int(found.sum()) / max(len(found), 1), len(found)


def _fewest_fields(known: pl.DataFrame, usable: tuple[str, ...]) -> tuple[str, ...]:
    """The fewest fields that explain which floor each lookup had."""
    best, fewest = usable[:1], np.inf
    for size in range(1, MOST_FIELDS + 1):
        options = list(itertools.combinations(usable, size))
        scores = [_change_rate(known, [column(field) for field in each]) for each in options]
        # Among equals, the field with the fewest values says most about traffic not yet seen.
        ranked = sorted(zip(scores, options, strict=True), key=lambda x: (x[0][0], -x[0][1]))
        if ranked and ranked[0][0][0] < WORTH_A_FIELD * fewest:
            (fewest, _), best = ranked[0]
        if fewest == 0:
            break
    return best


def _refuse_if_explained(known: pl.DataFrame, columns: list[str], fields: Fields) -> None:
    """Refuse floors that vary by something that the rules do not name, since they would be lost.

    A column is blamed if it halves the changes of floor, and leaves half of the rows comparable.
    """
    rate, compared = _change_rate(known, columns)
    if rate == 0:
        return
    others = [column(field) for field in fields.recorded if column(field) not in columns]
    suspects = [name for name in (*SUSPECTS, *others) if known[name].n_unique() > 1]
    for size in (1, 2):
        for extra in sorted(itertools.combinations(suspects, size), key=lambda x: "hour" in x):
            left, still_compared = _change_rate(known, [*columns, *extra])
            # A change of floors in time also looks like one by the hour, but it comes only once.
            recurs = "hour" not in extra or known["timestamp"].dt.date().n_unique() > 2
            if left < rate / 2 and still_compared >= compared / 2 and recurs:
                raise fields.lacking("the current floors", extra)
