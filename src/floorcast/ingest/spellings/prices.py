"""Reads numbers as people write them: `1.2`, `1,20`, `$1.20`, `1.234,50 EUR`."""

import polars as pl

# More impressions than any row of a report holds, and few enough that their sums stay exact.
HIGHEST_COUNT = 1e12
# The currencies that each sign can stand for.
SIGNS = {
    "$": "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP",
    "US$": "USD", "R$": "BRL", "€": "EUR", "£": "GBP", "¥": "JPY CNY", "₹": "INR",
}  # fmt: skip
UNIT = r"US\$|R\$|[$€£¥₹]|\b[A-Z]{3}\b"
# 1,234 is a thousand or so to some people and little more than one to others.
GROUPED = r"^[1-9]\d{0,2}[.,]\d{3}$"
COMMA_IS_DECIMAL = r"^(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+$"
POINT_IS_DECIMAL = r"^(\d*|[1-9]\d{0,2}(,\d{3})+)\.\d+$"


def _digits(text: pl.Expr) -> pl.Expr:
    return text.str.replace(UNIT, "").str.strip_chars().str.replace_all("[\u00a0\u202f']", "")


def has_decimal_commas(cells: pl.Series) -> bool | None:
    """What the cells show of their decimal mark, or None if they do not settle it."""
    digits = pl.select(_digits(pl.lit(cells.unique()))).to_series()
    clear = digits.filter(~digits.str.contains(GROUPED))
    comma, point = (clear.str.contains(mark).any() for mark in (COMMA_IS_DECIMAL, POINT_IS_DECIMAL))
    return None if comma == point else comma


def read_counts(cells: pl.Series, decimal_comma: bool | None) -> pl.Series:
    """Null where a cell is not a whole number from 0. Thousands may be marked."""
    if not cells.dtype.is_numeric():
        text = cells.cast(pl.String).str.strip_chars()
        if decimal_comma is None:
            # 12.000 may be twelve, or twelve thousand.
            text = text.set(text.str.contains(r"^[1-9]\d{0,2}\.000$"), None)
        mark = f"[{'.' if decimal_comma else ','} \u00a0\u202f']"
        grouped = text.str.contains(rf"^\d{{1,3}}({mark}\d{{3}})+([.,]0+)?$")
        cells = text.str.replace_all(mark, "").zip_with(grouped, text).str.replace(",0{1,2}$", "")
    number = pl.lit(cells).cast(pl.Float64, strict=False)
    is_count = number.is_between(0, HIGHEST_COUNT) & (number == number.floor())
    return pl.select(pl.when(is_count).then(number).cast(pl.Int64)).to_series()


def read_prices(cells: pl.Series, currency: pl.Series, decimal_comma: bool | None) -> pl.Series:
    """Null where a cell is no number, is ambiguous, or names a currency that is not its row's."""
    spelled = pl.DataFrame({"text": cells}).with_columns(currency=currency)
    text = pl.col("text")
    digits, unit = _digits(text), text.str.extract(UNIT, 0)
    with_comma = digits.str.replace_all(".", "", literal=True).str.replace(",", ".")
    with_point = digits.str.replace_all(",", "")
    grouped: pl.Expr = pl.when(digits.str.contains(".", literal=True)).then(digits)
    if decimal_comma is not None:
        # Among decimal commas, 1.234 is likelier a stray CPM than a thousand, so it stays unread.
        grouped = pl.when(~digits.str.contains(".", literal=True)).then(with_comma)
        grouped = grouped if decimal_comma else with_point
    number = (
        pl.when(digits.str.contains(GROUPED))
        .then(grouped)
        .when(digits.str.contains(COMMA_IS_DECIMAL))
        .then(with_comma)
        .when(digits.str.contains(POINT_IS_DECIMAL))
        .then(with_point)
        .otherwise(digits)
        .cast(pl.Float64, strict=False)
    )
    agrees = unit.is_null() | unit.replace(SIGNS).str.contains(pl.col("currency"), literal=True)
    # Prices repeat, so each spelling is worked out once.
    known = spelled.unique().with_columns(price=pl.when(agrees).then(number))
    return spelled.join(known, on=["text", "currency"], how="left", maintain_order="left")["price"]
