"""Reads the experiment out of auctions that ran under a file from `export prebid`.

Such a file has groups of rules, and each auction draws one. Its `modelVersion` names that group,
and so its arm. What the other groups would have set shows in other auctions of the same place.
"""

from collections.abc import Sequence

import polars as pl

from floorcast.auction import PRICE_TOLERANCE
from floorcast.ingest.prebid.group_names import GroupName

# A file has four exploring groups, two on each side of the centre. Fewer do not show their middle.
STEPS_FOR_A_CENTRE = 4
# The `part` that stands for an auction's lowest floor. No bidder has an empty name.
LOWEST = ""


class FloorGroups:
    """`add` every floor, then `close`, then `look_up`.

    A table of floors has the columns `model_version`, `part` and `floor`, and those that tell its
    places apart. A part is whatever has a floor of its own in an auction: a bidder or a format.
    """

    def __init__(self) -> None:
        # The `low` and the `high` floor of each group, place and part.
        self._ranges = pl.DataFrame()
        self._keys: list[str] = []
        # For each of those keys, control's floor and the centre of the exploring ones.
        self._others = pl.DataFrame()

    @property
    def found(self) -> bool:
        return not self._ranges.is_empty()

    def add(self, floors: pl.DataFrame) -> None:
        floors = floors.join(group_names(floors), "model_version", "semi")
        ranges = floors.select(pl.exclude("floor"), low="floor", high="floor")
        self._ranges = _merged(pl.concat([self._ranges, ranges], how="diagonal"))

    def close(self, place: Sequence[str], detail: str | None = None) -> int:
        """Returns in how many places and parts a group had several floors, and so shows none.

        `detail` is a further column that rules may or may not match. It divides a place only for
        the arms whose floors were seen to vary within one, so that rare details find a floor too.
        """
        self._keys = ["digest", *place, *([detail] if detail else []), "part"]
        ranges = self._ranges.join(group_names(self._ranges), "model_version")
        ranges = _merged(ranges.select("arm", "step", *self._keys, "low", "high"))
        steady = pl.col("high") - pl.col("low") <= PRICE_TOLERANCE
        if detail:
            varies = (~steady).any().over("digest", "arm")
            undivided = _merged(ranges.drop(detail)).filter(~varies)
            everywhere = undivided.join(
                ranges.select(self._keys).unique(), ["digest", *place, "part"], nulls_equal=True
            )
            ranges = _merged(pl.concat([ranges, everywhere], how="diagonal"))
        ranges = ranges.with_columns(floor=pl.when(steady).then("low"))
        control, model, steps = (
            pl.col("floor").filter(arm=arm) for arm in ("control", "model", "explore")
        )
        middle = pl.when(steps.count() >= STEPS_FOR_A_CENTRE).then(steps.median().round(6))
        self._others = ranges.group_by(self._keys).agg(
            control=control.first(), centre=pl.coalesce(middle, model.first())
        )
        return ranges["floor"].null_count()

    def look_up(self, floors: pl.DataFrame) -> pl.DataFrame:
        """The log's `arm`, `model_version`, `current_floor` and `explore_centre` of each floor.

        A `model_version` that names no group stays as it is.
        """
        floors = floors.join(group_names(floors), "model_version", "left", maintain_order="left")
        floors = floors.join(
            self._others, self._keys, "left", nulls_equal=True, maintain_order="left"
        )
        arm, version = pl.col("arm"), pl.col("version")
        is_publishers_own = arm.is_in(["control", "off"])
        return floors.select(
            arm=pl.when(arm != "off").then(arm),
            model_version=pl.when(arm.is_null())
            .then("model_version")
            .when(~is_publishers_own, version != "")
            .then(version),
            current_floor=pl.when(is_publishers_own).then("floor").otherwise("control"),
            explore_centre=pl.when(arm == "explore").then("centre"),
        )


def group_names(table: pl.DataFrame) -> pl.DataFrame:
    """What each `model_version` in the table says, if it names a group."""
    versions = table["model_version"].drop_nulls().unique()
    parsed = [(each, *name) for each in versions if (name := GroupName.parse(each))]
    columns = ("model_version", "arm", "version", "digest", "step")
    return pl.DataFrame(parsed, dict.fromkeys(columns, pl.String), orient="row")


def _merged(ranges: pl.DataFrame) -> pl.DataFrame:
    return ranges.group_by(pl.exclude("low", "high")).agg(pl.min("low"), pl.max("high"))
