"""Gives a file's cells the types of the schema, and says what is wrong with the bad ones."""

import re
from collections.abc import Callable
from pathlib import Path

import polars as pl

from floorcast.auction import range_fault
from floorcast.errors import FloorcastError
from floorcast.ingest.formats.columns import FAULT, LINE
from floorcast.ingest.skipped import IN_MEMORY, Skipped, place
from floorcast.ingest.spellings.prices import (
    GROUPED,
    UNIT,
    has_decimal_commas,
    read_counts,
    read_prices,
)
from floorcast.ingest.spellings.timestamps import AmbiguousDateError, TimeReader
from floorcast.logs import bids
from floorcast.logs.files import format_of
from floorcast.logs.schema import FEATURE_COLUMNS, FORMULA, PRICE_COLUMNS, SCHEMA
from floorcast.settings import Settings

NOTHING = ["", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "nil", "\\n", "(null)"]
NO_ID = [spell(word) for word in NOTHING for spell in (str.lower, str.upper, str.title)]
FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True)
FLAGS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False)
AUCTIONS = {"first": "first", "1": "first", "second": "second", "2": "second"}
ID_COLUMNS = ("user_id", "publisher_id", "placement_id", "request_id", "impression_id")
TEXT_COLUMNS = {*FEATURE_COLUMNS, *ID_COLUMNS, "model_version"}
DAMAGE = {
    r"^-?\d([.,]\d+)?[Ee]\+\d\d$": "is an id that was rounded; export it as text",
    r"^#(N/A|NAME\?|REF!|VALUE!|NUM!|NULL!|DIV/0!|##+)$": "is a spreadsheet's error",
    "\ufffd": "is not UTF-8 text",
}
ANY_DAMAGE = "|".join(DAMAGE)


def blame(table: pl.DataFrame, name: str, wrong: pl.Series, cause: str) -> pl.DataFrame:
    """Give the `wrong` rows a fault in this column, unless they have one already."""
    if not wrong.any():
        return table
    value = pl.col(name)
    if isinstance(getattr(table[name].dtype, "inner", None), pl.Struct):
        value = bids.as_json(value)
    elif isinstance(table[name].dtype, pl.List):
        value = value.cast(pl.List(pl.String)).list.join("|")
    shown = value.cast(pl.String).str.head(60).str.replace_all(r"\p{Cc}", "?")
    fault = f", column {name}: " + ("'" + shown + "'").fill_null("an empty cell") + f" {cause}"
    return table.with_columns(pl.coalesce(FAULT, pl.when(wrong).then(fault)).alias(FAULT))


def exact_texts(cells: pl.DataFrame) -> pl.DataFrame:
    """For formats that tell text from numbers: text as it is, or null if it is empty."""
    numbers = [name for name, dtype in cells.schema.items() if dtype.is_numeric()]
    if numbers:
        cells = cells.with_columns(read_texts(cells.select(numbers)))
    text = pl.all().cast(pl.String)
    return cells.select(pl.when(text != "").then(text))


def read_texts(cells: pl.DataFrame) -> pl.DataFrame:
    """Trimmed text, or null. An id that became a number on its way here is spelled as before.

    All columns go through each step together, since a call to polars costs more than a row does.
    """
    texts, text = cells.select(pl.all().cast(pl.String).str.strip_chars()), pl.all()
    mends: list[tuple[pl.Expr, Callable[[pl.Series], pl.Series]]] = [
        ((text == "").any(), lambda each: each.set(each == "", None)),
        (text.str.starts_with("'").any(), lambda each: each.str.replace(f"^'({FORMULA})", "${1}")),
        (text.head(100).str.ends_with(".0").all(), _as_whole_numbers),
    ]
    for is_needed, mend in mends:
        if names := [column.name for column in texts.select(is_needed) if column.item()]:
            texts = texts.with_columns(mend(texts[name]) for name in names)
    return texts


def _as_whole_numbers(text: pl.Series) -> pl.Series:
    # Data frames turn a column of whole numbers with gaps into 7.0, 8.0 and so on.
    is_numbers = text.count() and text.str.contains(r"^-?\d+\.0$").all()
    return text.str.strip_suffix(".0") if is_numbers else text


def is_filled(cells: pl.Series) -> pl.Series:
    """False for an empty cell, however the tool that wrote it spells one."""
    word = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
    return ~word.is_in(NOTHING).fill_null(True)


class CellReader:
    """Reads the chunks of one file, and remembers how that file spells dates and decimals."""

    def __init__(self, path: Path, settings: Settings, skipped: Skipped | None = None) -> None:
        self._path, self._currency = path, settings.currency
        self._skipped = skipped or Skipped()
        self._times = TimeReader(settings.logs.time_zone, settings.logs.day_first)
        self._decimal_comma = settings.logs.decimal_comma
        # Only a delimited file can have been through a spreadsheet.
        self._exact = path is IN_MEMORY or format_of(path) in ("jsonl", "parquet")

    def read(self, table: pl.DataFrame, lenient: tuple[str, ...] = ()) -> pl.DataFrame:
        """Bad cells become null, and give their row a fault unless their column is `lenient`."""
        names = [name for name in table.columns if name in SCHEMA]
        texts = [name for name in names if name in TEXT_COLUMNS]
        self._check_flat(table, texts)
        if texts:
            table = table.with_columns((exact_texts if self._exact else read_texts)(table[texts]))
        if texts and not self._exact:
            table = self.without_damage(table, texts)
        # Prices need their currency, and counts the decimal mark that the prices have shown.
        for name in sorted(names, key=lambda name: (name != "currency", name == "count")):
            read = table if name in texts else self.read_column(table, name, like=name)
            table = read.with_columns(table[FAULT]) if name in lenient else read
        return table

    def without_damage(self, table: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        """Text that has lost its value becomes unknown, and is counted."""
        # One search of a whole column is far quicker than one of each cell.
        signs = table.select(pl.col(names).str.join().str.contains("[+#\ufffd]"))
        suspects = [column.name for column in signs if column.any()]
        for damaged in table.select(pl.col(suspects).str.contains(ANY_DAMAGE)):
            if count := int(damaged.sum()):
                name, row = damaged.name, damaged.arg_true()[0]
                value = table[name][row]
                cause = next(why for sign, why in DAMAGE.items() if re.search(sign, value))
                first = f"{place(self._path, table[LINE][row])}, {value[:60]!r} {cause}"
                self._skipped.unknown[name] += count
                self._skipped.first_unknown.setdefault(name, first)
                table = table.with_columns(table[name].set(damaged, None))
        return table

    def read_column(self, table: pl.DataFrame, name: str, like: str) -> pl.DataFrame:
        """Read one column as if it were the schema's column `like`, which is not free text."""
        if like != "bids" and not (like == "header_bids" and table[name].dtype == pl.List):
            self._check_flat(table, [name])
        values, wrong, cause = self._read_values(table, table[name], like)
        if wrong is not None:
            table = blame(table, name, wrong, cause)
        return table.with_columns(values.alias(name))

    def _check_flat(self, table: pl.DataFrame, names: list[str]) -> None:
        for name in names:
            if (dtype := table[name].dtype).is_nested() or dtype == pl.Object:
                raise FloorcastError(
                    f"{self._path}: column {name} holds {dtype}, not single values"
                )

    def _read_values(
        self, table: pl.DataFrame, cells: pl.Series, like: str
    ) -> tuple[pl.Series, pl.Series | None, str]:
        if like == "header_bids":
            return self._read_header_bids(table, cells)
        if like == "bids":
            values = bids.read_bids(cells)
            wrong = values.is_null() & bids.names_bidders(cells)
            if wrong.any() and cells.dtype == pl.String:
                wrong &= is_filled(cells)
            return values, wrong, bids.CAUSE
        if like == "timestamp":
            values = self._read_times(table, cells)
            cause = "is not a time such as 2026-01-05T14:30:00Z"
        elif like == "count":
            values, cause = read_counts(cells, self._decimal_comma), "is not a whole number"
            cause += "; if a point marks thousands, set decimal_comma under [logs]"
        elif SCHEMA[like] == pl.Float64:
            values, cause = self._read_numbers(table, cells, self._currencies(table), like)
        else:
            values, cause = _read_label(like, cells)
        if values.null_count() == cells.null_count():
            return values, None, cause
        return values, values.is_null() & is_filled(cells), cause

    def _read_times(self, table: pl.DataFrame, cells: pl.Series) -> pl.Series:
        try:
            return self._times.read(cells)
        except AmbiguousDateError as error:
            row = error.args[0]
            raise FloorcastError(
                f"{place(self._path, table[LINE][row])}, column {cells.name}: {cells[row]!r} may "
                "have the day or the month first; set day_first to true or false under [logs]"
            ) from None

    def _currencies(self, table: pl.DataFrame) -> pl.Series:
        if "currency" in table:
            return table["currency"].fill_null(self._currency)
        return pl.Series([self._currency]).new_from_index(0, table.height)

    def _read_numbers(
        self, table: pl.DataFrame, cells: pl.Series, currencies: pl.Series, like: str = "price"
    ) -> tuple[pl.Series, str]:
        cause = ""
        if cells.dtype != pl.Float64:
            # By way of text, so that a 32-bit 0.1 stays 0.1.
            cells = cells.cast(pl.String)
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() > cells.null_count() and (numbers.is_null() & (cells != "")).any():
            if self._decimal_comma is None:
                others = (table[n] for n in PRICE_COLUMNS if table.schema.get(n) == pl.String)
                self._decimal_comma = has_decimal_commas(pl.concat([cells, *others]))
            numbers = read_prices(cells, currencies, self._decimal_comma)
            unread = cells.filter(numbers.is_null() & is_filled(cells))
            if unread.len() and re.search(GROUPED, unread[0]):
                cause = "is ambiguous; set decimal_comma to true or false under [logs]"
            elif unread.len() and re.fullmatch(rf"[\d., ]*({UNIT})[\d., ]*", unread[0].strip("$")):
                cause = "is not a price in the row's currency; name that in a currency column"
        fault = range_fault(like, numbers.to_numpy())
        wrong = numbers.is_nan() | pl.Series(fault.rows)
        return numbers.set(wrong, None) if wrong.any() else numbers, cause or fault.cause

    def _read_header_bids(
        self, table: pl.DataFrame, lists: pl.Series
    ) -> tuple[pl.Series, pl.Series | None, str]:
        if lists.dtype != pl.List:
            text = lists.cast(pl.String)
            if text.str.starts_with("[").any():
                listed = text.str.strip_chars("[]").str.replace_all(",", "|")
                text = listed.str.replace_all("[\"' ]", "").zip_with(
                    text.str.starts_with("["), text
                )
            lists = text.str.split("|")
        if lists.dtype in (pl.List(pl.String), pl.List(pl.Float64)):
            plain = lists.cast(SCHEMA["header_bids"], strict=False)
            each = plain.explode(empty_as_null=True, keep_nulls=False)
            sound = each.is_finite().all() and not range_fault("price", each.to_numpy()).rows.any()
            if sound and not each.has_nulls():
                return plain, None, ""
        flat = pl.DataFrame({"cell": lists, "currency": self._currencies(table)}).with_row_index()
        flat = flat.drop_nulls("cell").explode("cell").drop_nulls("cell")
        if flat["cell"].dtype.is_nested():
            raise FloorcastError(f"{self._path}: column header_bids must hold lists of prices")
        prices, cause = self._read_numbers(table, flat["cell"], flat["currency"])
        flat = flat.with_columns(price=prices)
        unread = flat.filter(prices.is_null())
        wrong = unread.filter(is_filled(unread["cell"]))["index"]
        rows = table.select(index=pl.int_range(pl.len(), dtype=pl.UInt32))
        grouped = flat.drop_nulls("price").set_sorted("index").group_by("index").agg("price")
        lists = rows.join(grouped, on="index", how="left", maintain_order="left")["price"]
        return lists, rows["index"].is_in(wrong.implode()), f"{cause}, or several joined by |"


def _read_label(name: str, cells: pl.Series) -> tuple[pl.Series, str]:
    """A column with few distinct values, each of which is worked out once."""
    cells = cells.cast(pl.String)
    spellings = cells.drop_nulls().unique()
    words = read_texts(spellings.to_frame()).to_series()
    words, cause = words.set(~is_filled(spellings), None).str.to_lowercase(), ""
    if name in ("sold", "averaged"):
        words, cause = words.replace_strict(FLAGS, default=None), "is not true or false"
    elif name == "auction":
        words = words.str.replace_all(r"auction|price|[ _-]", "")
        words, cause = words.replace_strict(AUCTIONS, default=None), "is not first or second"
    elif name == "currency":
        words = words.str.to_uppercase().str.extract("^[A-Z]{3}$", 0)
        cause = "is not a currency code such as USD"
    elif name == "demand":
        words, cause = words.str.extract("^(exchange|header)$"), "is not exchange or header"
    if spellings.is_empty():
        return cells.cast(pl.Null).cast(SCHEMA[name]), cause
    return cells.replace_strict(spellings, words, default=None, return_dtype=SCHEMA[name]), cause
