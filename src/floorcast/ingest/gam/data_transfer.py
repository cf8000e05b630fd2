"""Turns Google Ad Manager Data Transfer files into a log of the exchange's auctions."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path

import polars as pl

from floorcast.auction import PRICE_TOLERANCE
from floorcast.errors import FloorcastError
from floorcast.ingest.formats.columns import FAULT, WantedColumns
from floorcast.ingest.formats.tables import drop_broken, read_table
from floorcast.ingest.gam.fields import (
    DESCRIBING,
    TARGETING,
    describe,
    header_bids,
    keys_like_bids,
    targeted,
)
from floorcast.ingest.gam.network import network_settings
from floorcast.ingest.imported import Imported
from floorcast.ingest.skipped import BROKEN_LIMIT
from floorcast.ingest.spellings.cells import CellReader, blame
from floorcast.logs.files import find_inputs, format_of
from floorcast.progress import Progress
from floorcast.settings import Settings


class TransferFile(StrEnum):
    """The files that hold outcomes."""

    EXCHANGE = "NetworkBackfillImpressions"
    HEADER = "NetworkImpressions"
    UNFILLED = "NetworkRequests"


OUTCOMES = {
    TransferFile.EXCHANGE: "exchange wins",
    TransferFile.HEADER: "header wins",
    TransferFile.UNFILLED: "unfilled requests",
}
REVENUE, RESERVE, FILLED = "EstimatedBackfillRevenue", "SellerReservePrice", "IsFilledRequest"
NEEDED = {
    TransferFile.EXCHANGE: REVENUE,
    TransferFile.HEADER: "OrderId",
    TransferFile.UNFILLED: FILLED,
}
COLUMNS = (
    "Time", "CustomTargeting", "TimeUsec2", RESERVE, "Product", "DealType",
    *NEEDED.values(), *DESCRIBING,
)  # fmt: skip
NO_FLOOR = "the files do not hold their floor"
HOUSE_ADS = "house ads"
# More header wins than this may not go unread: each was a time that the exchange lost.
UNREAD_SHARE, UNREAD_COUNT = 0.02, 4


def import_gam(paths: Sequence[Path], settings: Settings, out: Path, show: Progress) -> Imported:
    """Write the log, in time order, and say what became of every row."""
    job = _TransferImport(settings, show)
    job.imported.write(job.read(_transfer_files(paths, out)), job.finish, out, show)
    return job.imported


def _transfer_files(paths: Sequence[Path], out: Path) -> list[Path]:
    """Unzipped files have no suffix, and may lie beside their zipped selves."""
    files = dict.fromkeys(find_inputs(paths, out, any_suffix=True))

    def is_wanted(path: Path) -> bool:
        if format_of(path) or path.suffix == ".gz" or path in paths:
            return True
        is_text = path.suffix in ("", ".txt") and "network" in path.name.lower()
        return is_text and path.with_name(f"{path.name}.gz") not in files

    return list(filter(is_wanted, files))


def _kind_of(path: Path) -> TransferFile | None:
    """None for Data Transfer's other files, whose rows would count an auction twice."""
    name = re.sub("[^a-z]", "", path.name.lower())
    if kind := next((kind for kind in TransferFile if kind.lower() in name), None):
        return kind
    if "network" not in name:
        raise FloorcastError(
            f"{path}: the name must say which file it is: {', '.join(TransferFile)}"
        )
    return None


class _TransferImport:
    def __init__(self, settings: Settings, show: Progress) -> None:
        self._gam, self._show = settings.gam, show
        self._settings = network_settings(settings)
        self._currency = self._settings.currency
        # The orders taken for direct sales, and the keys of header wins that showed no bid.
        self._direct, self._unread_keys = Counter[str](), Counter[str]()
        self._header_wins = self._unread = self._unserved_bids = self._wins_below_floor = 0
        self._without_centre = 0
        self.imported = Imported(settings)
        self._leave_out = self.imported.leave_out
        # How many rows of each kind there were, how many had no floor, and how many had the key.
        self._rows, self._floorless, self._keyed = (
            Counter[TransferFile](),
            Counter[TransferFile](),
            Counter[TransferFile](),
        )

    def finish(self, log: pl.DataFrame) -> pl.DataFrame:
        losses = (TransferFile.HEADER, TransferFile.UNFILLED)
        if sum(self._floorless[kind] - BROKEN_LIMIT * self._rows[kind] for kind in losses) > 0:
            # Keeping the wins of pages whose losses were dropped would flatter the exchange.
            log = self._leave_out(log, ~pl.col("keyed"), NO_FLOOR) if self._keyed.total() else log
        return log.drop("keyed").with_columns(
            currency=pl.lit(self._currency), auction=pl.lit("first"), demand=pl.lit("exchange")
        )

    def read(self, files: list[Path]) -> Iterator[pl.DataFrame]:
        kinds = {path: _kind_of(path) for path in files}
        skipped, notes = self.imported.skipped, self.imported.notes
        for path, kind in kinds.items():
            if kind is None:
                continue
            cells = CellReader(path, self._settings, skipped)
            for table in read_table(path, WantedColumns(COLUMNS), skipped=skipped):
                if table.height:
                    self._check_file(path, kind, table)
                    table = drop_broken(path, self._read_cells(kind, table, cells), skipped)
                    yield self._outcomes(kind, table)
                    self._show("Reading", skipped.rows_read, None)
        skipped.check()
        self._check_header_wins()
        self._check_floors()
        if self._unserved_bids > UNREAD_SHARE * (self._header_wins + self._unserved_bids):
            notes.append(
                f"Warning: {self._unserved_bids:,} unsold impressions had a header bid that did "
                "not serve, probably because a pricing rule blocked it. A model counts such a "
                "bid as earned, so it will underrate what high floors cost"
            )
        if self._wins_below_floor > UNREAD_SHARE * self._header_wins:
            notes.append(
                f"Warning: {self._wins_below_floor:,} header wins were below their floor. audit "
                "and uplift take such a bid as blocked by a pricing rule, and so count no revenue "
                "for it. Check that the rules apply to the header's line items"
            )
        if self._without_centre:
            notes.append(
                f"Warning: {self._without_centre:,} explored rows do not say what their floor was "
                "drawn around, so training cannot use them. Have the page send the answer's "
                "explore_centre as a targeting key, and name that key as centre_key under [gam]"
            )
        if self._gam.house_orders is None and self._direct:
            orders = ", ".join(order for order, _ in self._direct.most_common(5))
            notes.append(
                f"Warning: orders such as {orders} were left out as direct sales. A house ad is an "
                "impression that went unsold, and without those every floor looks safer than it "
                "is. List their orders as house_orders under [gam], or set it to []"
            )
        if others := [path for path, kind in kinds.items() if kind is None]:
            notes.append(f"Ignored {len(others):,} files of other kinds, such as {others[0].name}")
        for kind in (kind for kind in TransferFile if kind not in kinds.values()):
            notes.append(
                f"Warning: no {kind} file was given. Train only on logs that together hold the "
                f"{OUTCOMES[kind]} of the same hours too"
            )
        notes.append(f"Prices are net CPM in {self._currency}")

    def _check_file(self, path: Path, kind: TransferFile, table: pl.DataFrame) -> None:
        gam = self._gam
        for name in (NEEDED[kind], *([] if "TimeUsec2" in table else ["Time"])):
            if name not in table:
                raise FloorcastError(f"{path}: a {kind} file needs the column {name}")
        lacking = {
            'time_zone, the network\'s own, such as "America/New_York"': (
                gam.time_zone is None and "TimeUsec2" not in table
            ),
            "header_orders, the OrderId of each header-bidding order, or [] for none": (
                gam.header_orders is None and kind is TransferFile.HEADER
            ),
        }
        if keys := [key for key, lacks in lacking.items() if lacks]:
            raise FloorcastError(f"{path}: under [gam] in the --config file, set {'; '.join(keys)}")

    def _read_cells(
        self, kind: TransferFile, table: pl.DataFrame, cells: CellReader
    ) -> pl.DataFrame:
        time = "TimeUsec2" if "TimeUsec2" in table else "Time"
        absent = {name: pl.lit(None, pl.String) for name in COLUMNS if name not in table}
        table = table.with_columns(**absent).with_columns(pl.col(COLUMNS).cast(pl.String))
        table = table.with_columns(
            pl.col("AdUnitId", "UserId", "CustomTargeting").str.strip_chars(),
            pl.col("OrderId").str.strip_chars().str.strip_suffix(".0").fill_null(""),
        )
        table = cells.without_damage(table, ["AdUnitId", "UserId", "KeyPart"])
        if kind is TransferFile.HEADER:
            is_rounded = table["OrderId"].str.contains("E+", literal=True)
            table = blame(table, "OrderId", is_rounded, "was rounded by a spreadsheet")
            direct = table.filter(self._is_direct(), pl.col("OrderId") != "")["OrderId"]
            self._direct.update(dict(direct.value_counts().rows()))
        if kind is TransferFile.UNFILLED:
            table = cells.read_column(table, FILLED, like="sold")
            table = blame(table, FILLED, table[FILLED].is_null(), "is not true or false")
        sound = table.height
        for reason, unwanted in self._unwanted(kind).items():
            table = self._leave_out(table, unwanted & pl.col(FAULT).is_null(), reason)
        self.imported.skipped.rows_read += sound - table.height

        key = f"CustomTargeting ({self._gam.floor_key})"
        chance = f"CustomTargeting ({self._gam.probability_key or 'chance'})"
        centre = f"CustomTargeting ({self._gam.centre_key or 'centre'})"
        table = table.with_columns((";" + pl.col("CustomTargeting")).alias(TARGETING))
        table = table.with_columns(
            targeted(self._gam.floor_key).alias(key),
            targeted(self._gam.probability_key).alias(chance),
            targeted(self._gam.centre_key).alias(centre),
            request_id=pl.col("KeyPart") + "-" + pl.col(time),
        )
        for name, like in {time: "timestamp", key: "floor", RESERVE: "floor"}.items():
            table = cells.read_column(table, name, like)
        table = cells.read_column(table, chance, like="floor_probability")
        table = cells.read_column(table, centre, like="floor").rename({centre: "explore_centre"})
        table = blame(table, time, table[time].is_null(), "is not a time")
        if kind is TransferFile.EXCHANGE:
            table = cells.read_column(table, REVENUE, like="price")
            table = blame(table, REVENUE, table[REVENUE].is_null(), "is not a price")
        return table.rename({time: "timestamp", key: "keyed_floor", chance: "floor_probability"})

    def _is_direct(self) -> pl.Expr:
        gam = self._gam
        return ~pl.col("OrderId").is_in([*(gam.header_orders or ()), *(gam.house_orders or ())])

    def _unwanted(self, kind: TransferFile) -> dict[str, pl.Expr]:
        if kind is TransferFile.UNFILLED:
            return {"filled requests, which the impression files cover": pl.col(FILLED)}
        if kind is TransferFile.HEADER:
            return {"direct sales": self._is_direct()}
        return {
            "direct sales": pl.col("DealType").str.contains("(?i)preferred|guaranteed"),
            "First Look and mediation, which have their own floors": pl.col("Product").str.contains(
                "(?i)first.?look|mediation"
            ),
        }

    def _outcomes(self, kind: TransferFile, table: pl.DataFrame) -> pl.DataFrame:
        sold = kind is TransferFile.EXCHANGE
        # Outside the exchange's files, a reserve price of 0 only says that it does not apply.
        reserve = pl.when(sold | (pl.col(RESERVE) > 0)).then(RESERVE)
        price = (pl.col(REVENUE) * 1000).round(6) if sold else pl.lit(None, pl.Float64)
        houses = list(self._gam.house_orders or ()) if kind is TransferFile.HEADER else []
        table = table.with_columns(
            price=price, bids=header_bids(table, self._gam), house=pl.col("OrderId").is_in(houses)
        )
        if kind is TransferFile.HEADER:
            table = self._without_unread_bids(table)
        best = pl.col("bids").list.max()
        # Up to the header bid, the reserve price is that of the header's line item.
        is_line_item = ((reserve > 0) & (reserve <= best + PRICE_TOLERANCE)).fill_null(False)
        # A header bid that won has met the publisher's floor, whatever that was.
        header_won = ~pl.col("house") & (kind is TransferFile.HEADER)
        least = pl.coalesce("keyed_floor", reserve, pl.when(header_won).then(best))
        # The exchange had to beat the header bid too, unless it won with less.
        to_beat = pl.when((pl.col("price") >= best).fill_null(True)).then(best)
        table = table.with_columns(
            current_floor=pl.coalesce("keyed_floor", pl.when(~is_line_item).then(reserve)),
            floor=pl.when(least.is_not_null()).then(pl.max_horizontal(least, to_beat)),
        )
        self._rows[kind] += table.height
        self._floorless[kind] += table["floor"].null_count()
        self._keyed[kind] += table["keyed_floor"].count()
        table = self._leave_out(table, pl.col("floor").is_null(), NO_FLOOR)
        table = self._leave_out(table, pl.col("price") == 0, "exchange impressions with no revenue")
        outcome = pl.when("house").then(pl.lit(HOUSE_ADS)).otherwise(pl.lit(OUTCOMES[kind]))
        if not sold:
            self._unserved_bids += table.filter(~header_won)["bids"].count()
            below = best < pl.col("floor") - PRICE_TOLERANCE
            self._wins_below_floor += table.filter(header_won & below).height
        described = describe(table, self._gam)
        # An explored floor is the drawn one, and would pass for the centre of its own draw.
        table = table.with_columns(
            current_floor=pl.when(described["arm"].ne_missing("explore")).then("current_floor")
        )
        explored = described["arm"].eq_missing("explore")
        # A page may send 0 for an answer that has no centre, and no draw is around 0.
        centres = pl.when(explored & (pl.col("explore_centre") > 0)).then("explore_centre")
        # A floor that was certain to be drawn is the only one that the limits left.
        drawn = explored & pl.col("floor_probability").ne_missing(1)
        self._without_centre += table.filter(drawn & centres.is_null()).height
        return pl.concat(
            [
                table.select("timestamp"),
                described,
                table.select("floor_probability", centres),
                table.select(
                    pl.col("bids").alias("header_bids"),
                    "current_floor",
                    "floor",
                    pl.lit(sold).alias("sold"),
                    "price",
                    "request_id",
                    impression_id="AdUnitId",
                    outcome=outcome,
                    keyed=pl.col("keyed_floor").is_not_null(),
                ),
            ],
            how="horizontal",
        )

    def _without_unread_bids(self, table: pl.DataFrame) -> pl.DataFrame:
        unread = ~pl.col("house") & pl.col("bids").is_null()
        self._header_wins += table.height - int(table["house"].sum())
        self._unread += table.filter(unread).height
        self._unread_keys.update(keys_like_bids(table.filter(unread).head(1000)))
        return self._leave_out(table, unread, "header wins with no key that holds their bid")

    def _check_header_wins(self) -> None:
        unread, wins = self._unread, self._header_wins
        if unread > max(UNREAD_SHARE * wins, min(UNREAD_COUNT, wins - 1), 0):
            for own in (self._gam.floor_key, self._gam.probability_key, self._gam.centre_key):
                del self._unread_keys[(own or "").lower()]
            keys = ", ".join(key for key, _ in self._unread_keys.most_common(5))
            raise FloorcastError(
                f"{unread:,} of {wins:,} header wins have no key that holds their bid, and a log "
                "without them would flatter the exchange. Name their keys as header_keys under "
                "[gam]" + (f"; these look like prices: {keys}" if keys else "")
            )

    def _check_floors(self) -> None:
        """Rows with no floor can be dropped only if that does not pick among the outcomes."""
        key = self._gam.floor_key
        for kind, count in self._floorless.items():
            if count > BROKEN_LIMIT * self._rows[kind] and not self._keyed[kind]:
                cause = f"none has the targeting key {key!r}" if key else "gam.floor_key is not set"
                rows = HOUSE_ADS if kind is TransferFile.HEADER else OUTCOMES[kind]
                raise FloorcastError(
                    f"{count:,} {rows} have no {RESERVE}, and {cause}. A floor is never "
                    "guessed: have the page send it as a targeting key, and name that key as "
                    "floor_key under [gam]"
                )
