"""Turns Ad Manager's aggregated reports into a log: a sold and an unsold row for each of theirs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from floorcast.auction import WELL_BELOW, look_net
from floorcast.errors import FloorcastError
from floorcast.features.synonyms import canonical
from floorcast.ingest.formats.columns import FAULT
from floorcast.ingest.formats.tables import drop_broken, read_table
from floorcast.ingest.gam.fields import largest_of, spelled
from floorcast.ingest.gam.network import network_settings
from floorcast.ingest.gam.report_columns import API_PREFIX, DIMENSIONS, ReportColumns
from floorcast.ingest.imported import ORDER, Imported, time_or_position
from floorcast.ingest.spellings.cells import CellReader, blame
from floorcast.logs.files import find_inputs, format_of
from floorcast.logs.schema import SCHEMA
from floorcast.openrtb.spellings import host, product_name, region_code
from floorcast.progress import Progress
from floorcast.settings import Settings

COUNTS = ("requests", "matched", "impressions", "unfilled")
TEXTS = [name for name in DIMENSIONS if name not in ("date", "hour", "floor", "unfilled")]
NOT_APPLICABLE = r"(?i)^(\(.*\)|-|n/a|unknown|)$"
NO_RULE = r"(?i)^\(?no (unified )?pricing rule"
# A price in a rule's name, as in "Desktop 1.20". Whole numbers are more often sizes or ids.
PRICE_IN_NAME = r"\d+[.,]\d{1,2}\b"
# Revenue is rounded to the cent, so in a row with fewer impressions the eCPM says more.
FEW_IMPRESSIONS = 1000


def import_gam_report(
    paths: Sequence[Path], settings: Settings, out: Path, show: Progress, floor: float | None = None
) -> Imported:
    """Write the log. `floor` is for the rows whose floor neither they nor the settings give."""
    job = _ReportImport(settings, floor)
    job.imported.write(job.read(find_inputs(paths, out)), job.finish, out, show, ORDER)
    return job.imported


class _ReportImport:
    def __init__(self, settings: Settings, floor: float | None) -> None:
        self._settings, self._gam, self._floor = network_settings(settings), settings.gam, floor
        self.imported = Imported(settings)
        self._totals, self._filled = Counter[str](), {"price", "outcome"}
        self._notes: dict[str, None] = {}
        self._file_of_day: dict[object, Path] = {}

    def read(self, files: list[Path]) -> Iterator[pl.DataFrame]:
        for path in files:
            for log in self._read_file(path):
                self._filled.update(name for name in log.columns if log[name].count())
                yield log
        self.imported.skipped.check()
        self.imported.notes += self._summary()

    def finish(self, log: pl.DataFrame) -> pl.DataFrame:
        return log.select(name for name in log.columns if name in self._filled)

    def _read_file(self, path: Path) -> Iterator[pl.DataFrame]:
        if format_of(path) == "jsonl":
            raise FloorcastError(f"{path}: download the report as CSV")
        columns, skipped = ReportColumns(self._gam), self.imported.skipped
        cells, unit, key = None, 1.0, None
        for raw in read_table(path, columns, skipped=skipped):
            text = pl.col(list(columns.found)).cast(pl.String)
            table = raw.with_columns(text.str.replace_all(r"\s+", " ").str.strip_chars())
            currency = columns.currency(path, self._settings.currency)
            if cells is None:
                settings = self._settings.model_copy(update={"currency": currency})
                cells = CellReader(path, settings, skipped)
                unit, key = self._unit(table, columns), self._key(path, table)
                self._describe_file(path, columns, currency)
            table = cells.without_damage(table, [name for name in TEXTS if name in table])
            table = self._with_floors(path, self._of_one_key(self._without_totals(table), key))
            position = skipped.rows_read
            table = drop_broken(path, _read_cells(table, cells, columns), skipped)
            self._note_overlap(path, table)
            log = self._describe(table).hstack(self._outcomes(table, unit))
            is_exchange = "exchange" in columns.found["impressions"].lower()
            yield _sold_and_unsold(log.with_columns(time_or_position(log, position))).with_columns(
                currency=pl.lit(currency),
                auction=pl.lit("first"),
                demand=pl.lit("exchange" if is_exchange else None, pl.String),
            )

    def _unit(self, table: pl.DataFrame, columns: ReportColumns) -> float:
        """The API's own downloads give money as whole millionths."""
        money = table["revenue" if "revenue" in table else "ecpm"]
        if API_PREFIX.match(columns.money) and money.str.contains(r"^-?\d*$").all():
            self._note(f"{columns.money} was read as millionths, as the API writes it")
            return 1e-6
        return 1.0

    def _key(self, path: Path, table: pl.DataFrame) -> str | None:
        """A report by key-values counts each request once for each key, so only one can be used."""
        if "key_values" not in table or table.is_empty():
            return None
        keys = set(table["key_values"].str.extract("^([^=~]+)[=~]").str.to_lowercase().drop_nulls())
        own = [key.lower() for key in (self._gam.floor_key, self._gam.arm_key) if key]
        if usable := [key for key in own if key in keys] or (list(keys) if len(keys) == 1 else []):
            return usable[0]
        raise FloorcastError(
            f"{path}: the report counts each request once for each of its keys "
            f"({', '.join(sorted(keys)[:5])}). Name the one that holds the floor as gam.floor_key"
        )

    def _describe_file(self, path: Path, columns: ReportColumns, currency: str) -> None:
        found = columns.found
        if "hour" in found and self._gam.time_zone is None:
            raise FloorcastError(f"{path}: a report by hour needs time_zone under [gam]")
        used = [found[name] for name in COUNTS if name in found]
        self._note(f"Read {', '.join(used)} and {columns.money}; prices are net CPM in {currency}")
        if "requests" not in found and "unfilled" not in found:
            self._note(
                f"Warning: {path.name} counts no requests, so it shows nothing of fill or of what "
                "a floor turns away. Add the metric Ad Exchange ad requests."
            )

    def _without_totals(self, table: pl.DataFrame) -> pl.DataFrame:
        """A row of totals that has no label still has the sum of all the others."""
        labels = [name for name in DIMENSIONS if name in table and name != "unfilled"]
        blank = pl.all_horizontal(True, *(pl.col(name).fill_null("") == "" for name in labels))
        count = pl.col("impressions").str.replace_all(r"\D", "").cast(pl.Float64, strict=False)
        is_last = pl.int_range(1, pl.len() + 1) == pl.len()
        is_total = blank & is_last & (2 * count >= count.sum()) & (pl.len() > 1) & bool(labels)
        return self.imported.leave_out(table, is_total, "the totals at the end")

    def _of_one_key(self, table: pl.DataFrame, key: str | None) -> pl.DataFrame:
        if key is None:
            return table
        value = pl.col("key_values").str.extract(f"(?i)^{pl.escape_regex(key)}[=~](.*)")
        reason = f"other keys than {key}, which count the same requests again"
        table = self.imported.leave_out(table, value.is_null(), reason)
        names = {"floor": self._gam.floor_key, "arm": self._gam.arm_key}
        return table.with_columns(
            value.alias(name) for name, own in names.items() if own and own.lower() == key
        )

    def _with_floors(self, path: Path, table: pl.DataFrame) -> pl.DataFrame:
        """As text: from the report, the settings, the name of the rule, or the option."""
        given = {name: str(floor) for name, floor in self._gam.report_floors.items()}
        named_by = [name for name in ("pricing_rule", "ad_unit_id", "ad_unit") if name in table]
        sources = [
            pl.col(n).replace_strict(given, default=None, return_dtype=pl.String) for n in named_by
        ]
        if "floor" in table:
            sources.insert(0, pl.when(~pl.col("floor").str.contains(NOT_APPLICABLE)).then("floor"))
        if "pricing_rule" in table:
            rule = pl.col("pricing_rule")
            price = rule.str.extract(PRICE_IN_NAME, 0).str.replace(",", ".")
            sources.append(pl.when(rule.str.count_matches(PRICE_IN_NAME) == 1).then(price))
            sources.append(pl.when(rule.str.contains(NO_RULE)).then(pl.lit("0")))
            self._note(
                "A rule's floor is the price in its name, unless [gam.report_floors] gives it. A "
                "report by rule may list unfilled requests under no rule, which flatters each rule."
            )
        last = pl.lit(None if self._floor is None else str(self._floor), pl.String)
        table = table.with_columns(floor=pl.coalesce(*sources, last))
        unknown = table.filter(pl.col("floor").is_null(), pl.col(FAULT).is_null())
        if unknown.height:
            which = f" of {unknown[named_by[0]][0]!r}" if named_by else ""
            raise FloorcastError(
                f"{path}: the report does not say what the floor{which} was. Give one for all rows "
                "with --floor (0 for none), or one for each pricing rule or ad unit under "
                "[gam.report_floors], or report by the key that gam.floor_key names"
            )
        return table

    def _note_overlap(self, path: Path, table: pl.DataFrame) -> None:
        for day in table["date"].drop_nulls().unique() if "date" in table else ():
            if (other := self._file_of_day.setdefault(day, path)) != path:
                self._note(
                    f"Warning: {other.name} and {path.name} share a day. If they cover the same "
                    "inventory, it is counted twice."
                )

    def _describe(self, table: pl.DataFrame) -> pl.DataFrame:
        table = table.with_columns(
            pl.when(~pl.col(name).str.contains(NOT_APPLICABLE)).then(name)
            if name in table
            else pl.lit(None, pl.String).alias(name)
            for name in TEXTS
        ).with_columns(area=pl.col("country").fill_null("") + "\n" + pl.col("region"))
        time = pl.col("date") if "date" in table else pl.lit(None, SCHEMA["timestamp"])
        if "hour" in table:
            time += pl.duration(hours="hour")
        renamed = spelled(table["ad_unit_id"], lambda unit: self._gam.ad_units.get(unit, ""))
        return table.select(
            timestamp=time,
            country=spelled(table["country"], partial(canonical, "country")),
            region=spelled(table["area"], lambda area: region_code(*area.split("\n", 1))),
            os=spelled(table["os"], partial(product_name, "os")),
            browser=spelled(table["browser"], partial(product_name, "browser")),
            device=spelled(table["device"], partial(canonical, "device")),
            domain=spelled(table["domain"], host),
            channel="channel",
            section="section",
            placement_id=pl.coalesce(renamed, "ad_unit", "ad_unit_id"),
            ad_size=spelled(table["ad_size"], largest_of),
            arm=pl.col("arm").str.to_lowercase(),
            floor="floor",
        )

    def _outcomes(self, table: pl.DataFrame, unit: float) -> pl.DataFrame:
        absent = [name for name in (*COUNTS, "revenue", "ecpm") if name not in table]
        table = table.with_columns(pl.lit(None, pl.Int64).alias(name) for name in absent)
        sales = pl.col("impressions")
        # An ad that was sent and never shown met its floor, so it is no failure.
        answered = pl.max_horizontal(sales, "matched")
        mean = 1000 * pl.col("revenue") / sales
        finer = pl.when(sales < FEW_IMPRESSIONS).then("ecpm")
        outcomes = table.select(
            sales=sales,
            failures=pl.coalesce(pl.col("requests") - answered, "unfilled", 0).clip(0),
            price=(unit * pl.coalesce(finer, mean, "ecpm")).round(6),
            unseen=answered - sales,
            floor="floor",
        )
        below = pl.when(pl.col("price") < WELL_BELOW * pl.col("floor")).then("sales")
        outcomes = outcomes.with_columns(below=below).drop("floor")
        self._totals.update(outcomes.drop("price").sum().row(0, named=True))
        return outcomes.drop("unseen", "below")

    def _note(self, note: str) -> None:
        self._notes[note] = None

    def _summary(self) -> list[str]:
        sales, failures, unseen = (self._totals[name] for name in ("sales", "failures", "unseen"))
        if look_net(self._totals["below"], sales):
            self._note(
                f"Warning: the mean price of {self._totals['below']:,} impressions is well below "
                "their floor. Check the floor, and that the report leaves out house ads."
            )
        never_shown = f", without {unseen:,} ads that were never shown" if unseen else ""
        return [
            f"They stand for {sales:,} sold and {failures:,} unsold impressions{never_shown}",
            *self._notes,
            "A report shows fill and mean prices, but not how bids are spread. `floorcast audit` "
            "can use this log; a model needs Data Transfer files or a table of bids.",
        ]


def _read_cells(table: pl.DataFrame, cells: CellReader, columns: ReportColumns) -> pl.DataFrame:
    """Money comes before counts, since it shows which mark is the decimal one."""
    kinds = dict.fromkeys(("revenue", "ecpm", "floor"), "price") | {"date": "timestamp"}
    for name, like in (kinds | dict.fromkeys((*COUNTS, "hour"), "count")).items():
        if name in table:
            theirs = columns.found.get(name, name)
            read = cells.read_column(table.rename({name: theirs}), theirs, like)
            table = read.rename({theirs: name})
    if "hour" in table:
        table = blame(table, "hour", table["hour"] > 23, "is not an hour of the day")
    # Reports leave a metric empty where there was nothing to count, but not beside a sale.
    money = [name for name in ("revenue", "ecpm") if name in table]
    has_sales = table.select(pl.any_horizontal(pl.col("impressions", *money) > 0)).to_series()
    for name in (name for name in ("impressions", money[0], "requests") if name in table):
        table = blame(table, name, has_sales & table[name].is_null(), "is not a number")
    return table.with_columns(pl.col("impressions").fill_null(0))


def _sold_and_unsold(log: pl.DataFrame) -> pl.DataFrame:
    sold = log.with_columns(sold=True, count="sales", averaged=pl.col("sales") > 1)
    unsold = log.with_columns(
        sold=False, count="failures", averaged=False, price=pl.lit(None, pl.Float64)
    )
    rows = pl.concat([sold, unsold]).filter(pl.col("count") > 0).drop("sales", "failures")
    return rows.with_columns(
        current_floor="floor",
        outcome=pl.when("sold").then(pl.lit("sold")).otherwise(pl.lit("unsold")),
    )
