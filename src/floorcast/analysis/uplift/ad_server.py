"""Adds what the ad server earned to a header-bidding experiment.

A floor that turns a header bid away leaves the impression to the ad server, which may fill it. So
header revenue alone can fall while the total rises.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from floorcast.analysis.impressions import impressions
from floorcast.analysis.money import IMPRESSIONS_A_PRICE
from floorcast.analysis.uplift.experiment import Experiment
from floorcast.errors import FloorcastError
from floorcast.ingest.formats.columns import FAULT, LINE, WantedColumns
from floorcast.ingest.formats.tables import read_table
from floorcast.ingest.logs import temporary_store
from floorcast.ingest.skipped import Skipped, place
from floorcast.ingest.spellings.cells import CellReader, blame
from floorcast.ingest.spellings.prices import SIGNS
from floorcast.logs.schema import SCHEMA
from floorcast.settings import Settings
from floorcast.store.columns import HOUR_START

# Ad Manager's names for the columns of a report.
THEIR_NAMES = {"arm": "Key-values", "revenue": "Ad Exchange revenue"}
# `squares` is the sum of each impression's squared revenue, and `pooled` the revenue that is known
# only as a total.
ADDED = pl.Schema(
    {"arm": pl.String(), "period": SCHEMA["timestamp"]}
    | dict.fromkeys(("added", "squares", "pooled"), pl.Float64())
)
# This share of the experiment's requests may fall in times that the ad server's files lack.
MOST_UNCOVERED = 0.05


def with_ad_server(
    experiment: Experiment, files: list[Path], settings: Settings, skipped: Skipped
) -> Experiment:
    """Its totals gain the `added` revenue and its variance, and keep their own as `header`."""
    if experiment.basis and experiment.basis.demand in ("exchange", "both"):
        raise FloorcastError(
            "--ad-server adds to a log of header bids, and this log already has the exchange's"
        )
    added = _read(files, settings, skipped)
    totals = experiment.totals.with_columns(name="arm")
    if lacking := set(totals["name"].unique()) - set(added["arm"].unique()):
        raise FloorcastError(
            f"{files[0]}: the ad server's revenue has no row for the {min(lacking)} arm. Send each "
            "request's arm to the ad server as a key-value"
        )
    slot = _slot(added, totals, settings.logs.time_zone)
    added = added.group_by(name="arm", slot=slot).agg(pl.sum("added", "squares", "pooled"))
    totals = totals.with_columns(slot=slot)
    _check_match(files, added, totals, experiment, skipped)

    # A total hides its impressions, which are taken to vary as the header's sales do.
    sales = totals.filter(pl.col("sold") > 0)
    typical = sales.select((pl.col("capped") ** 2 / pl.col("sold")).sum() / pl.sum("capped")).item()
    part = (pl.col("expected") / pl.sum("expected").over("name", "slot")).fill_nan(0)
    share = pl.col("added").fill_null(0) * part
    totals = totals.join(added, ["name", "slot"], "left").with_columns(
        header="revenue",
        revenue=pl.col("revenue") + share,
        capped=pl.col("capped") + share,
        added_variance=(pl.col("squares") + typical * pl.col("pooled")).fill_null(0) * part,
    )
    return replace(experiment, totals=totals.drop("name", "slot", "added", "squares", "pooled"))


def _slot(added: pl.DataFrame, totals: pl.DataFrame, zone: str) -> pl.Expr:
    """The finest time that both sides know: the hour, the day, or none."""
    if added["period"].has_nulls() or not totals["period"].count():
        return pl.lit(0)
    if added["period"].dt.convert_time_zone(zone).dt.hour().n_unique() == 1:
        return pl.col("period").dt.convert_time_zone(zone).dt.date()
    return pl.col("period")


def _check_match(
    files: list[Path],
    added: pl.DataFrame,
    totals: pl.DataFrame,
    experiment: Experiment,
    skipped: Skipped,
) -> None:
    uncovered = totals.join(added, "slot", "anti")
    if (
        share := float(uncovered["requests"].sum()) / float(totals["requests"].sum())
    ) > MOST_UNCOVERED:
        raise FloorcastError(
            f"{files[0]}: the ad server's revenue lacks the times of {share:.0%} of the log's "
            f"requests, from {uncovered['slot'].min()!s} on. Give both for the same period"
        )
    # A quiet hour may have no row for a small arm, but a report's day should.
    gaps = totals.join(added, "slot", "semi").join(added, ["name", "slot"], "anti")
    if totals["slot"].dtype == pl.Date and gaps.height:
        raise FloorcastError(
            f"{files[0]}: the ad server's revenue has no row for the {gaps['name'][0]} arm on "
            f"{gaps['slot'][0]}. If it earned nothing, add a row with 0"
        )
    if outside := added.join(totals, ["name", "slot"], "anti")["added"].sum():
        skipped.notes.append(
            f"Left out {float(outside) / IMPRESSIONS_A_PRICE:,.2f} of the ad server's revenue: it "
            "is from times or arms that the log does not have"
        )
    days = totals["slot"].drop_nulls().n_unique()
    if totals["slot"].dtype == pl.Date and experiment.span and experiment.span.days < 0.9 * days:
        raise FloorcastError(
            f"{files[0]}: the ad server's revenue is for {days} whole days, and the log covers "
            f"only {experiment.span.days:.1f} of them. Give whole days of the log, and the "
            "report's time_zone under [logs]"
        )


class _ReportColumns(WantedColumns):
    def __init__(self, settings: Settings) -> None:
        super().__init__(["arm", "revenue", "date", "sold"], THEIR_NAMES | settings.logs.columns)
        self._currency = settings.currency

    def locate(self, path: Path, header: list[str]) -> dict[str, int]:
        """Ad Manager names the currency in the heading, as in `Ad Exchange revenue (€)`."""
        positions = super().locate(path, header)
        heading = header[positions["revenue"]] if "revenue" in positions else ""
        currencies = [codes for sign, codes in SIGNS.items() if sign in heading]
        if currencies and self._currency not in " ".join(currencies):
            raise FloorcastError(f"{path}: {heading} is not in {self._currency}, as the log is")
        return positions


def _read(files: list[Path], settings: Settings, skipped: Skipped) -> pl.DataFrame:
    wanted = _ReportColumns(settings)
    logs = [path for path in files if "sold" in next(read_table(path, wanted), pl.DataFrame())]
    own = Skipped()
    parts = [
        *(rows for path in files if path not in logs for rows in _report(path, wanted, settings)),
        _log(logs, settings, own) if logs else ADDED.to_frame(),
    ]
    skipped.notes += [f"Ad server: {line}" for line in own.lines()]
    # A key-value is spelled `key=value`.
    key = pl.escape_regex(settings.gam.arm_key) if settings.gam.arm_key else ".*"
    arm = pl.col("arm").str.replace(f"(?i)^{key}=", "").str.strip_chars().str.to_lowercase()
    return pl.concat(parts).with_columns(arm).drop_nulls("arm")


def _log(files: list[Path], settings: Settings, skipped: Skipped) -> pl.DataFrame:
    with temporary_store(files, settings, skipped) as store:
        # An hour must count on both sides or on neither, so only the header's log holds any back.
        rows = impressions(store.sound_among(store.rows, "revenue"))
        skipped.notes += store.absurd_lines("revenue")
        if store.database.table(t"SELECT 1 FROM {rows} WHERE demand = 'header' LIMIT 1").height:
            raise FloorcastError(
                f"{files[0]}: --ad-server takes the exchange's log, not the header's"
            )
        # The header log has already counted its bid, even if a sale beat it or a rule blocked it.
        return store.database.table(t"""
            SELECT arm, {HOUR_START} AS period, sum(extra * requests) AS added,
                sum(if(requests = 1, extra * extra, 0)) AS squares,
                sum(if(requests > 1, abs(extra) * requests, 0)) AS pooled
            FROM (SELECT *, earned - best_header_bid AS extra FROM {rows}) GROUP BY ALL
        """)


def _report(path: Path, wanted: WantedColumns, settings: Settings) -> Iterator[pl.DataFrame]:
    cells = CellReader(path, settings)
    for table in read_table(path, wanted):
        if "arm" not in table or "revenue" not in table:
            raise FloorcastError(
                f"{path}: --ad-server takes a log from `floorcast import gam`, or a report with "
                "the columns arm and revenue, and perhaps date"
            )
        table = table.with_columns(pl.col("arm").cast(pl.String).str.strip_chars())
        # A row of totals has no arm, or a word in its place.
        table = table.filter((pl.col("arm") != "") | pl.col(FAULT).is_not_null())
        table = table.filter(pl.col("arm").str.to_lowercase().ne_missing("total"))
        table = cells.read_column(table, "revenue", like="price")
        table = blame(table, "revenue", table["revenue"].is_null(), "is not an amount")
        period = pl.lit(None, SCHEMA["timestamp"])
        if "date" in table:
            table, period = cells.read_column(table, "date", like="timestamp"), pl.col("date")
        for line, fault in table.select(LINE, FAULT).drop_nulls().iter_rows():
            raise FloorcastError(f"{place(path, line)}{fault}")
        amount = pl.col("revenue") * IMPRESSIONS_A_PRICE
        yield table.select("arm", period=period, added=amount, squares=0.0, pooled=amount)
