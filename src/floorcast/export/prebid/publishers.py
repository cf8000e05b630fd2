"""No field of a rule matches a publisher, so the log's domains and placements stand for it."""

from typing import Any

import polars as pl

from floorcast.settings.policy import RULE_FIELDS, Rule


class Publishers:
    def __init__(self, log: pl.DataFrame) -> None:
        self._seen = log.select("domain", "placement_id", "publisher_id").unique()
        publisher = pl.col("publisher_id")
        only = pl.when(publisher.n_unique() == 1).then(publisher.first())
        self._only = self._seen.select(only).item()
        # For each of the two columns, the values that just one publisher has.
        self._owners = {
            name: dict(self._seen.group_by(name).agg(only).drop_nulls().sort(name).rows())
            for name in ("domain", "placement_id")
        }

    def filled_in(self, unseen: pl.DataFrame) -> pl.DataFrame:
        """Give each stand-in the publisher that owns its domain or placement, if only one does."""
        found = [
            pl.col(name).replace_strict(owners, default=None, return_dtype=pl.String)
            for name, owners in self._owners.items()
        ]
        return unseen.with_columns(publisher_id=pl.coalesce(*found, pl.lit(self._only, pl.String)))

    def scopes(self, rule: Rule) -> list[dict[str, Any]]:
        """What a guardrail names, once for each domain of its publisher, or else each placement."""
        named = rule.model_dump(include=set(RULE_FIELDS))
        if rule.publisher_id in (None, self._only) or rule.domain or rule.placement_id:
            return [named]
        own = self._seen.filter(publisher_id=rule.publisher_id)
        name = "domain" if set(own["domain"]) <= self._owners["domain"].keys() else "placement_id"
        return [
            named | {name: value} for value in sorted(set(own[name]) & self._owners[name].keys())
        ]
