"""Gives each `imp` in files of OpenRTB bid requests its floor."""

import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from floorcast.errors import FloorcastError, RequestError
from floorcast.features.fields import TEXT_FIELDS
from floorcast.ingest.bid_requests import (
    NO_RATE,
    StoredRequest,
    read_requests,
    with_floors,
)
from floorcast.logs.files import find_inputs, format_of
from floorcast.logs.writer import write_table, writing
from floorcast.openrtb.impressions import read_bid_request
from floorcast.progress import Progress, no_progress
from floorcast.settings import Settings
from floorcast.workflows.score import PriceRows

# Some requests, and a row for each of their impressions.
Chunk = tuple[list[StoredRequest], pl.DataFrame]

CHUNK_ROWS, CHUNK_BYTES = 4096, 16_000_000
COLUMN_OF = {field.proto_path: field.column for field in TEXT_FIELDS}
IMP = {
    "impression_id": pl.String,
    "current_floor": pl.Float64,
    "currency": pl.String,
    "has_rates": pl.Boolean,
    "request": pl.UInt32,
}
WRITTEN = (
    "request_id", "impression_id", "placement_id", "currency", "current_floor",
    "recommended_floor", "failure_rate", "expected_revenue", "reason", "model_version",
)  # fmt: skip


def score_openrtb(
    file: Path,
    out: Path,
    price: PriceRows,
    settings: Settings,
    write_back: bool,
    progress: Progress = no_progress,
) -> Counter[str]:
    """Write a row for each `imp`, or the requests with their floors set, and count the reasons."""
    files, reasons = find_inputs([file], out), Counter[str]()
    requests = itertools.chain.from_iterable(map(read_requests, files))

    def answered() -> Iterator[Chunk]:
        while chunk := _read_chunk(requests, settings):
            stored, rows = chunk
            answers = _answers(rows, price)
            reasons.update(dict(answers["reason"].value_counts().iter_rows()))
            progress("Scoring", reasons.total(), None)
            yield stored, answers

    if write_back:
        _write_requests(answered(), out, settings)
    else:
        write_table((answers for _, answers in answered()), out)
    return reasons


def _read_chunk(requests: Iterator[StoredRequest], settings: Settings) -> Chunk | None:
    """The next requests as the rows of a log."""
    stored: list[StoredRequest] = []
    visits, users, pages, placements, imps = [], [], [], [], []
    size = 0
    for request in requests:
        try:
            name, _, user, page, referrer, own = read_bid_request(request.source, settings)
        except RequestError as error:
            raise FloorcastError(f"{request.place}: {error}") from None
        for impression_id, placement, floor, currency, has_rates in own:
            placements.append(placement)
            imps.append((impression_id, floor, currency, has_rates, len(stored)))
        stored.append(request)
        visits.append((name, referrer))
        users.append(user)
        pages.append(page)
        # Each impression gets a copy of its request's user and page.
        if len(imps) >= CHUNK_ROWS or (size := size + len(request.source) * len(own)) > CHUNK_BYTES:
            break
    if not stored:
        return None
    rows = pl.DataFrame(imps, IMP, orient="row").hstack(_columns("placement", placements))
    shared = pl.DataFrame(visits, {"request_id": pl.String, "referrer": pl.String}, orient="row")
    shared = shared.hstack([*_columns("user", users), *_columns("page", pages)])
    return stored, rows.hstack(shared[rows["request"]]).with_columns(min_floor="current_floor")


def _columns(part: str, values: list[dict[str, str]]) -> list[pl.Series]:
    """The log's columns for one part of the Impression message."""
    keys = {path.removeprefix(f"{part}."): column for path, column in COLUMN_OF.items()}
    return [
        pl.Series(column, [each.get(key) for each in values], pl.String)
        for key, column in keys.items()
        if "." not in key
    ]


def _answers(rows: pl.DataFrame, price: PriceRows) -> pl.DataFrame:
    """An `imp` whose currency has no rate keeps its own floor."""
    priced = pl.col("has_rates")
    answers = price(rows.with_columns(pl.when(priced).then("currency")))
    return (
        rows.hstack(answers)
        .with_columns(
            pl.when(priced)
            .then("recommended_floor")
            .otherwise(pl.col("current_floor").fill_null(0)),
            pl.when(priced).then(pl.col("failure_rate", "expected_revenue")),
            pl.when(priced).then("reason").otherwise(pl.lit(NO_RATE)),
            pl.col("placement_id").replace("", None),
        )
        .select(WRITTEN)
    )


def _write_requests(chunks: Iterator[Chunk], out: Path, settings: Settings) -> None:
    """A `.json` file keeps the shape of a list or of a lone request. All else is JSON Lines."""
    if format_of(out) != "jsonl":
        raise FloorcastError(f"{out}: with --write-back, the name must end in .json or .jsonl")
    answered = (
        (request, floors)
        for stored, answers in chunks
        for floors in [answers.select("recommended_floor", "currency", "reason").iter_rows()]
        for request in stored
    )
    first = list(itertools.islice(answered, 2))
    document = out.name.lower().removesuffix(".gz").endswith(".json")
    as_list = document and any(request.listed for request, _ in first)
    indent = document and len(first) == 1 and b"\n" in first[0][0].source.strip()
    start, between, end = (b"[\n", b",\n", b"\n]\n") if as_list else (b"", b"\n", b"\n")
    with writing(out) as stream:
        for number, (request, floors) in enumerate(itertools.chain(first, answered)):
            stream.write(between if number else start)
            stream.write(with_floors(request, floors, indent, settings))
        stream.write(end)
