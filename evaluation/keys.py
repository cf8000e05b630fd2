"""Columns that a log may lack, and ids reduced to numbers that name nobody."""

import polars as pl

from floorcast.auctions.schema import SCHEMA


def with_absent(log: pl.DataFrame, *names: str) -> pl.DataFrame:
    """The log, with an empty column for each of `names` that it does not have."""
    return log.with_columns(pl.lit(None, SCHEMA[n]).alias(n) for n in names if n not in log)


def key(name: str) -> pl.Expr:
    """A hash of a text column, good for this run only. Empty text has none."""
    return pl.when(pl.col(name) != "").then(pl.concat_str(pl.lit(f"{name}="), name).hash())
