"""Fills in the experiment's columns of a bid table whose `model_version` names floor groups."""

from collections.abc import Collection

import polars as pl

from floorcast.ingest.bids.floor_groups import LOWEST, FloorGroups, group_names
from floorcast.logs.bids import entries_of, with_entries
from floorcast.logs.schema import with_absent
from floorcast.settings import Settings
from floorcast.settings.prebid import SETTING_FOR

FILLED_IN = ("arm", "current_floor", "explore_centre", "demand")


class TableGroups:
    def __init__(self, settings: Settings) -> None:
        self._place = [name for name, key in SETTING_FOR.items() if key in settings.prebid.fields]
        # Rules name the country wherever the publisher's own do, whatever the settings say.
        self._detail = None if "country" in self._place else "country"
        self._groups = FloorGroups()

    @property
    def found(self) -> bool:
        return self._groups.found

    def add(self, auctions: pl.DataFrame) -> None:
        if group_names(auctions).height:
            self._groups.add(pl.concat(self._floors(auctions, entries_of(auctions["bids"]))))

    def close(self, unusable: Collection[str]) -> list[str]:
        """Returns what to tell the user. `unusable` columns describe a bid, so no rule had them."""
        if not self.found:
            return []
        self._place = [name for name in self._place if name not in unusable]
        self._detail = None if self._detail in unusable else self._detail
        notes = ["Took each auction's arm from its model_version, which names a floorcast group"]
        if varied := self._groups.close(self._place, self._detail):
            notes.append(
                f"Warning: one group's floor differs within {varied:,} combinations of "
                f"{', '.join(self._place)} and bidder, so their explored floors may teach a model "
                "nothing. Give the table a column for each field that the rules name, and list "
                "those under prebid.fields in the --config file."
            )
        return notes

    def filled_in(self, log: pl.DataFrame) -> pl.DataFrame:
        """With FILLED_IN and each bidder's centre, wherever the table did not give them."""
        entries = entries_of(log["bids"])
        of_rows, of_bidders = map(self._groups.look_up, self._floors(log, entries))
        entries = entries.with_columns(pl.col("centre").fill_null(of_bidders["explore_centre"]))
        of_rows = of_rows.with_columns(demand=pl.lit("header"))
        return log.with_columns(
            *(pl.col(name).fill_null(of_rows[name]) for name in FILLED_IN),
            of_rows["model_version"],
            with_entries(log["bids"], entries),
        )

    def _floors(self, log: pl.DataFrame, entries: pl.DataFrame) -> list[pl.DataFrame]:
        """The floors of the auctions, and those of their bidders."""
        places = with_absent(log, "country").select(
            "model_version", *self._place, *filter(None, [self._detail])
        )
        return [
            places.with_columns(part=pl.lit(LOWEST), floor=log["floor"]),
            places[entries["row"]].with_columns(part=entries["bidder"], floor=entries["floor"]),
        ]
