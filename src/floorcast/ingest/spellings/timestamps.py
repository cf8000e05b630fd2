"""Reads times as databases, scripts and spreadsheets spell them."""

import polars as pl

UTC_TIME = pl.Datetime("us", "UTC")
# These are read as they stand. Every other spelling is tidied first, which is slower.
USUAL = ["%+", *(f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}" for gap in "T -" for zone in ("%#z", ""))]
# Unix times between these years are told from compact dates, and their unit by their size.
EARLIEST, LATEST = 631_152_000, 4_102_444_800  # 1990 and 2100
# Spreadsheets count days from the end of 1899, which makes this one 1 January 1970.
SPREADSHEET_EPOCH_DAYS = 25_569
DATES = (
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%Y%m%d",
    "%d %B %Y", "%B %d %Y", "%d-%B-%Y", "%d/%B/%Y",
)  # fmt: skip
TIMES = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p", " %H%M%S%.f", "")
SLASHED = r"^(\d{1,2})[/-](\d{1,2})[/-](\d{4})"
TIDYING = (
    (r"[,\s]+", " "),
    (r"^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]* ", ""),
    (r"(\d)(?:st|nd|rd|th) ", "${1} "),
    (r"(\d)(?:T| at )(\d)", "${1} ${2}"),
    (r"^(\d{4}-\d\d-\d\d)-(\d\d:)", "${1} ${2}"),
    (r"^(\d{8})(\d{4})$", "${1}${2}00"),
    (r"^(\d{14})(\d{3}|\d{6})$", "${1}.${2}"),
    (r"^(\d{8})(\d{6}(?:\.\d+)?)$", "${1} ${2}"),
    (r"^(\d{1,2}[./-]\w{1,9}[./-])(\d\d)( |$)", "${1}20${2}${3}"),
    (r" ?(?:Z|UTC|GMT)$", "+00:00"),
    (r" (?:UTC|GMT)?([+-]\d\d)", "${1}"),
)


class AmbiguousDateError(ValueError):
    """Holds the index of a date whose day cannot be told from its month."""


class TimeReader:
    """Reads one file's times. It remembers whether that file puts the day first."""

    def __init__(self, time_zone: str, day_first: bool | None = None) -> None:
        self._zone, self._day_first = time_zone, day_first
        self._format = USUAL[0]

    def read(self, cells: pl.Series) -> pl.Series:
        """Times in UTC, and null where a cell is not one."""
        if cells.dtype in (pl.Datetime, pl.Date):
            return self._in_utc(cells if cells.dtype == pl.Datetime else cells.cast(pl.Datetime))
        text = cells.cast(pl.String)
        sample = text.head(100)
        if not self._parse(sample, self._format).count():
            self._format = max(USUAL, key=lambda spelling: self._parse(sample, spelling).count())
        times = self._parse(text, self._format)
        if times.null_count() > text.null_count():
            times = times.fill_null(self._from_number(text))
        if times.null_count() > text.null_count():
            unread = (times.is_null() & text.is_not_null()).arg_true()
            times = times.scatter(unread, self._from_any_spelling(text.gather(unread), unread))
        return times

    def _in_utc(self, times: pl.Series) -> pl.Series:
        if getattr(times.dtype, "time_zone", None) is None:
            # A time in the hour that the clocks repeat is taken as the first of the two.
            times = times.dt.replace_time_zone(
                self._zone, ambiguous="earliest", non_existent="null"
            )
        return times.dt.convert_time_zone("UTC").dt.cast_time_unit("us")

    def _parse(self, text: pl.Series, spelling: str) -> pl.Series:
        times = self._in_utc(text.str.to_datetime(spelling, time_unit="us", strict=False))
        return times.set(times.dt.epoch("s") < 0, None)

    def _from_number(self, text: pl.Series) -> pl.Series:
        # A spreadsheet's 1.37E+12 has lost its time of day.
        number = pl.lit(text.set(text.str.contains("+", literal=True), None))
        number = number.cast(pl.Float64, strict=False)
        seconds = [number / per_second for per_second in (1, 1e3, 1e6, 1e9)]
        seconds.append(((number - SPREADSHEET_EPOCH_DAYS) * 86_400).round())
        chosen = pl.coalesce(pl.when(s.is_between(EARLIEST, LATEST)).then(s) for s in seconds)
        return pl.select((chosen * 1e6).round().cast(pl.Int64).cast(UTC_TIME)).to_series()

    def _from_any_spelling(self, text: pl.Series, rows: pl.Series) -> pl.Series:
        tidy = text.str.strip_chars()
        for pattern, replacement in TIDYING:
            tidy = tidy.str.replace_all(pattern, replacement)
        tidy = self._order_day_and_month(tidy, rows)
        times = self._from_number(tidy)
        for spelling in (
            d + t + z for d in DATES for t in TIMES for z in ("", "%#z") if t or not z
        ):
            unread = times.is_null().arg_true()
            if unread.is_empty():
                break
            # Trying a sample first keeps a column that cannot be read from costing minutes.
            sample = unread.gather_every(unread.len() // 1000 + 1)
            if self._parse(tidy.gather(sample), spelling).count():
                times = times.scatter(unread, self._parse(tidy.gather(unread), spelling))
        return times

    def _order_day_and_month(self, text: pl.Series, rows: pl.Series) -> pl.Series:
        first, second = (text.str.extract(SLASHED, n).cast(pl.Int8, strict=False) for n in (1, 2))
        if self._day_first is None and (first != second).any():
            day_first, month_first = (first > 12).any(), (second > 12).any()
            if day_first == month_first:
                raise AmbiguousDateError(rows[(first != second).arg_true()[0]])
            self._day_first = day_first
        return text.str.replace(SLASHED, "${3}-${2}-${1}" if self._day_first else "${3}-${1}-${2}")
