"""Ids reduced to numbers that name nobody."""

import polars as pl


def key(name: str) -> pl.Expr:
    """A hash of a text column, good for this release of polars only. Blank text has none."""
    text = pl.col(name).str.strip_chars()
    return pl.when(text != "").then(pl.concat_str(pl.lit(f"{name}="), text).hash())
