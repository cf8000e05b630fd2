"""The `bids` column: an entry for each bidder asked, with what it was told and what it bid."""

import msgspec
import polars as pl

from floorcast.auction import HIGHEST_PRICE, MOST_BIDDERS
from floorcast.logs.schema import BID, BID_PRICES, SCHEMA

AS_TEXT = pl.List(pl.Struct(dict.fromkeys(BID, pl.String)))
# Other systems give this name to a count of bids, or to their prices alone.
ONLY_NUMBERS = r"^[\d\s.,|\[\]]*$"
CAUSE = (
    f'is not a list such as [{{"bidder": "a", "floor": 0.5, "price": 1.2}}], of at most '
    f"{MOST_BIDDERS} bidders, each named once"
)


def bidder_name(text: pl.Expr) -> pl.Expr:
    """Trimmed and in lower case, or null if nothing is left."""
    name = text.cast(pl.String).str.strip_chars().str.to_lowercase()
    return pl.when(name != "").then(name)


def entries_of(bids: pl.Series) -> pl.DataFrame:
    """A row for each entry, with the position of its `row` in the log."""
    rows = bids.to_frame("bids").with_row_index("row")
    return rows.explode("bids", empty_as_null=False, keep_nulls=False).unnest("bids")


def read_bids(cells: pl.Series) -> pl.Series:
    """From lists of entries, or JSON text. Null where a cell is not a sound list."""
    lists = _decoded(cells) if cells.dtype == pl.String else cells
    entry = getattr(lists.dtype, "inner", None)
    if not isinstance(entry, pl.Struct):
        return pl.Series(cells.name, dtype=SCHEMA["bids"]).clear(cells.len())
    given = entry.to_schema()

    def field(name: str) -> pl.Expr:
        cell = pl.element().struct.field(name) if name in given else pl.lit(None)
        # By way of text, so that a 32-bit 0.1 stays 0.1.
        return cell if given.get(name) == pl.Float64 else cell.cast(pl.String)

    prices = {name: field(name).cast(pl.Float64, strict=False) for name in BID_PRICES}
    sound = pl.all_horizontal(
        field(name).is_null() | price.is_between(0, HIGHEST_PRICE).fill_null(False)
        for name, price in prices.items()
    )
    # An entry with a bad price loses its name, and so spoils its row.
    name = pl.when(sound & pl.element().is_not_null()).then(bidder_name(field("bidder")))
    fields = {"bidder": name, **prices}
    bids = lists.cast(pl.List(entry)).list.eval(pl.struct(v.alias(k) for k, v in fields.items()))
    names = bids.list.eval(pl.element().struct.field("bidder")).list.drop_nulls().list.n_unique()
    is_sound = (names == bids.list.len()) & (names <= MOST_BIDDERS)
    return pl.select(pl.when(is_sound).then(bids).alias(cells.name)).to_series()


def names_bidders(cells: pl.Series) -> pl.Series:
    """False for the cells of another system's column of the same name."""
    if cells.dtype == pl.String:
        return ~cells.str.contains(ONLY_NUMBERS).fill_null(True)
    return cells.is_not_null() & isinstance(getattr(cells.dtype, "inner", None), pl.Struct)


def in_currency(bids: pl.Series, rates: pl.Series) -> pl.Series:
    """Each row's floors and prices, times its rate."""
    entries = entries_of(bids)
    return with_entries(
        bids, entries.with_columns(pl.col(BID_PRICES) * rates.gather(entries["row"]))
    )


def with_entries(bids: pl.Series, entries: pl.DataFrame) -> pl.Series:
    """The column again, from its `entries_of` after they were changed."""
    rows = entries.group_by("row", maintain_order=True).agg(bids=pl.struct(*BID))
    every = bids.to_frame("before").with_row_index("row")
    every = every.join(rows, on="row", how="left", maintain_order="left")
    return every.select(pl.coalesce("bids", "before").alias(bids.name)).to_series()


def as_json(entries: pl.Expr) -> pl.Expr:
    return "[" + entries.list.eval(pl.element().struct.json_encode()).list.join(",") + "]"


def _decoded(texts: pl.Series) -> pl.Series:
    texts = texts.set(~texts.str.contains(r"^\s*\[").fill_null(False), None)
    try:
        lists = texts.str.json_decode(AS_TEXT)
        if lists.len() == texts.len():
            return lists
    except pl.exceptions.PolarsError:
        pass
    # One bad cell fails them all, so each is tried by itself.
    return pl.Series(texts.name, map(_plain_json, texts), pl.String).str.json_decode(AS_TEXT)


def _plain_json(text: str | None) -> str | None:
    try:
        entries = [
            {name: each.get(name) for name in BID} for each in msgspec.json.decode(text or "")
        ]
    except ValueError, RecursionError, AttributeError:
        return None
    values = (value for entry in entries for value in entry.values())
    is_flat = not any(isinstance(value, dict | list) for value in values)
    return msgspec.json.encode(entries).decode() if is_flat else None
