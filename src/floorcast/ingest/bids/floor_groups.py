"""Reads the experiment out of a bid table whose `model_version` is Prebid's `modelVersion`.

That names the group of an exported floors file that the auction drew, and so its arm. The floors of
the other groups show in other auctions that the same rule matched.
"""

from collections.abc import Collection

import polars as pl

from floorcast.auction import PRICE_TOLERANCE
from floorcast.ingest.prebid.experiment import STEPS_FOR_A_CENTRE
from floorcast.ingest.prebid.group_names import PATTERN, GroupName
from floorcast.logs.bids import entries_of, with_entries
from floorcast.logs.schema import with_absent
from floorcast.settings import Settings
from floorcast.settings.prebid import SETTING_FOR

FILLED_IN = ("arm", "current_floor", "explore_centre", "demand")
# An auction's lowest floor is kept beside its bidders' floors, under this name.
LOWEST = ""


class FloorGroups:
    def __init__(self, settings: Settings) -> None:
        self._fields = [name for name, key in SETTING_FOR.items() if key in settings.prebid.fields]
        # The `low` and `high` floor that each bidder was told, by group and the fields' values.
        self._seen: pl.DataFrame | None = None
        self._others = pl.DataFrame()

    @property
    def found(self) -> bool:
        return self._seen is not None

    def add(self, auctions: pl.DataFrame) -> None:
        auctions = auctions.filter(pl.col("model_version").str.contains(f"^{PATTERN.pattern}$"))
        if auctions.is_empty():
            return
        places, entries = (
            auctions.select("model_version", *self._fields),
            entries_of(auctions["bids"]),
        )
        told = pl.concat(
            [
                places.with_columns(bidder=pl.lit(LOWEST), floor=auctions["floor"]),
                places[entries["row"]].hstack(entries.select("bidder", "floor")),
            ]
        ).select(pl.exclude("floor"), low="floor", high="floor")
        self._seen = _ranges(told if self._seen is None else pl.concat([self._seen, told]))

    def settle(self, unusable: Collection[str]) -> list[str]:
        """Work out the other groups' floors, once all auctions are in. Gives what to tell the user.

        The `unusable` columns describe a bid, so no rule matched them.
        """
        if self._seen is None:
            return []
        self._fields = [name for name in self._fields if name not in unusable]
        seen = _ranges(self._seen.select("model_version", *self._fields, "bidder", "low", "high"))
        steady = pl.col("high") - pl.col("low") <= PRICE_TOLERANCE
        seen = seen.join(_groups(seen), "model_version").with_columns(
            low=pl.when(steady).then("low")
        )
        control, model, steps = (
            pl.col("low").filter(pl.col("group") == arm) for arm in ("control", "model", "explore")
        )
        middle = pl.when(steps.count() >= STEPS_FOR_A_CENTRE).then(steps.median().round(6))
        self._others = seen.group_by("digest", *self._fields, "bidder").agg(
            current=control.first(), middle=pl.coalesce(middle, model.first())
        )
        notes = ["Took each auction's arm from its model_version, which names a floorcast group"]
        if varied := seen["low"].null_count():
            notes.append(
                f"Warning: one group's floor differs within {varied:,} combinations of "
                f"{', '.join(self._fields)} and bidder, so their explored floors may teach a model "
                "nothing. Give the table a column for each field that the rules name, and list "
                "those under prebid.fields in the --config file."
            )
        return notes

    def filled_in(self, log: pl.DataFrame) -> pl.DataFrame:
        """With FILLED_IN and each bidder's centre, wherever the table did not give them."""
        log = with_absent(log, *FILLED_IN)
        rows = log.select("model_version", *self._fields)
        rows = rows.join(_groups(log), "model_version", "left", maintain_order="left")
        entries = entries_of(log["bids"])
        own = self._looked_up(rows[entries["row"]].with_columns(entries["bidder"]))
        entries = entries.with_columns(pl.col("centre").fill_null(own["middle"]))
        lowest = self._looked_up(rows.with_columns(bidder=pl.lit(LOWEST)))
        group = pl.lit(rows["group"])
        has_model = group.is_in(["model", "explore"]) & pl.lit(rows["version"] != "")
        return log.with_columns(
            pl.col("arm").fill_null(pl.when(group != "off").then(group)),
            pl.col("current_floor").fill_null(
                pl.when(group.is_in(["control", "off"])).then("floor").otherwise(lowest["current"])
            ),
            pl.col("explore_centre").fill_null(lowest["middle"]),
            pl.col("demand").fill_null("header"),
            model_version=pl.when(group.is_null())
            .then("model_version")
            .when(has_model)
            .then(rows["version"]),
            bids=with_entries(log["bids"], entries),
        )

    def _looked_up(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Each row's `current` floor and, if it explored, the `middle` of its draw."""
        keys = ["digest", *self._fields, "bidder"]
        found = rows.join(self._others, keys, "left", nulls_equal=True, maintain_order="left")
        return found.select("current", middle=pl.when(group="explore").then("middle"))


def _ranges(told: pl.DataFrame) -> pl.DataFrame:
    return told.group_by(pl.exclude("low", "high")).agg(pl.min("low"), pl.max("high"))


def _groups(table: pl.DataFrame) -> pl.DataFrame:
    """What each `model_version` says, if it names a group."""
    versions = table["model_version"].drop_nulls().unique()
    parsed = [(each, *name[:3]) for each in versions if (name := GroupName.parse(each))]
    columns = dict.fromkeys(("model_version", "group", "version", "digest"), pl.String)
    return pl.DataFrame(parsed, columns, orient="row")
