"""Ids reduced to numbers that name nobody."""

import polars as pl


def key(name: str) -> pl.Expr:
    """A hash of a text column, good for this run only. Empty text has none."""
    return pl.when(pl.col(name) != "").then(pl.concat_str(pl.lit(f"{name}="), name).hash())
