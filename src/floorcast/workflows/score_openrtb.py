"""Gives each `imp` in files of OpenRTB bid requests its floor."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from floorcast.auction import Auction
from floorcast.errors import FloorcastError, RequestError
from floorcast.integrations.openrtb.floors import answer_openrtb
from floorcast.integrations.openrtb.request_files import StoredRequest, read_requests, with_floors
from floorcast.logs.formats.files import find_inputs, format_of
from floorcast.logs.writer import write_table, writing
from floorcast.pricing._guardrails import objective_number
from floorcast.pricing.table import REASON_NAMES
from floorcast.progress import Progress, no_progress
from floorcast.protos import floors_pb2 as pb
from floorcast.settings import Settings

Answered = Iterator[tuple[StoredRequest, pb.GetOpenRtbFloorsResponse]]

CHUNK_ROWS = 50_000
REASONS: list[str] = REASON_NAMES.to_list()
COLUMNS = {
    "request_id": pl.String,
    "impression_id": pl.String,
    "placement_id": pl.String,
    "currency": pl.String,
    "current_floor": pl.Float64,
    "recommended_floor": pl.Float64,
    "failure_rate": pl.Float64,
    "expected_revenue": pl.Float64,
    "reason": pl.String,
    "model_version": pl.String,
}


def score_openrtb(
    file: Path,
    out: Path,
    answer: Callable[[bytes], bytes],
    settings: Settings,
    auction: Auction,
    risk: float | None,
    objective: str | None,
    write_back: bool,
    progress: Progress = no_progress,
) -> Counter[str]:
    """Write a row for each `imp`, or the requests with their floors set, and count the reasons."""
    files, reasons = find_inputs([file], out), Counter[str]()
    call = pb.GetOpenRtbFloorsRequest(risk=risk, dry_run=True)
    call.auction, call.objective = auction.wire_number, objective_number(objective)  # type: ignore[assignment]

    def answered() -> Answered:
        for request in itertools.chain.from_iterable(map(read_requests, files)):
            call.bid_request = request.source
            try:
                response = answer_openrtb(answer, settings, call)
            except RequestError as error:
                raise FloorcastError(f"{request.place}: {error}") from None
            reasons.update(REASONS[floor.reason] for floor in response.floors)
            progress("Scoring", reasons.total(), None)
            yield request, response

    if write_back:
        _write_requests(answered(), out, settings)
    else:
        write_table(_tables(answered()), out)
    return reasons


def _tables(answered: Answered) -> Iterator[pl.DataFrame]:
    rows = (
        (
            response.id,
            impression.id,
            impression.placement.id or None,
            currency,
            impression.current_floor if impression.HasField("current_floor") else None,
            floor.floor,
            floor.failure_rate if floor.HasField("failure_rate") else None,
            floor.expected_revenue if floor.HasField("expected_revenue") else None,
            REASONS[floor.reason],
            response.model_version,
        )
        for _, response in answered
        for impression, floor, currency in zip(
            response.impressions, response.floors, response.currencies, strict=True
        )
    )
    while chunk := list(itertools.islice(rows, CHUNK_ROWS)):
        yield pl.DataFrame(chunk, schema=COLUMNS, orient="row")


def _write_requests(answered: Answered, out: Path, settings: Settings) -> None:
    """A `.json` file keeps the shape of a list or of a lone request. All else is JSON Lines."""
    if format_of(out) != "jsonl":
        raise FloorcastError(f"{out}: with --write-back, the name must end in .json or .jsonl")
    first = list(itertools.islice(answered, 2))
    document = out.name.lower().removesuffix(".gz").endswith(".json")
    as_list = document and any(request.listed for request, _ in first)
    indent = document and len(first) == 1 and "\n" in first[0][0].source.strip()
    start, between, end = (b"[\n", b",\n", b"\n]\n") if as_list else (b"", b"\n", b"\n")
    with writing(out) as stream:
        for number, (request, response) in enumerate(itertools.chain(first, answered)):
            stream.write(between if number else start)
            stream.write(with_floors(request, response, indent, settings))
        stream.write(end)
