"""Prices the rows of a log by calling a gateway."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import grpc
import numpy as np
import polars as pl

from floorcast.auctions.chunks import one_ahead
from floorcast.auctions.kind import Auction
from floorcast.client.channel import open_channel
from floorcast.errors import FloorcastError
from floorcast.features.messages import add_impressions
from floorcast.pricing._desk import ANSWER_COLUMNS
from floorcast.pricing._guardrails import objective_number
from floorcast.pricing.table import answer_table, by_currency
from floorcast.protos.floors_pb2 import GetFloorsRequest, GetFloorsResponse
from floorcast.settings import Settings

ROWS_IN_A_CALL, ROWS_BUILT_AT_ONCE = 100, 2000
TIMEOUT_SECONDS = 30

# From a serialised GetFloorsRequest to its serialised response, as `Pricer.answer` is.
Answer = Callable[[bytes], bytes]


@contextmanager
def gateway_at(address: str, settings: Settings) -> Iterator[Answer]:
    with open_channel(address, settings.client) as channel:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(
            "/floorcast.v1.FloorService/GetFloors", None, None
        )
        try:
            yield lambda request: call(request, timeout=TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            raise FloorcastError(f"{address}: {error.code().name}: {error.details()}") from None


def price_remotely(
    answer: Answer, log: pl.DataFrame, auction: Auction, risk: float | None, objective: str | None
) -> pl.DataFrame:
    """The same table as `price_table` gives."""
    answers, versions = np.full((log.height, len(ANSWER_COLUMNS)), np.nan), [""] * log.height
    numbers = ANSWER_COLUMNS[: ANSWER_COLUMNS.index("reason")]
    call = GetFloorsRequest(risk=risk, dry_run=True)
    call.auction, call.objective = auction.wire_number, objective_number(objective)  # type: ignore[assignment]
    # The next request is built, and the last response read, while the gateway works.
    answered = ((rows, answer(request)) for rows, request in one_ahead(_requests(call, log)))
    for rows, message in one_ahead(answered):
        response = GetFloorsResponse.FromString(message)
        floors = list(response.floors)
        for at, name in enumerate(numbers):
            answers[rows, at] = [getattr(f, name) if f.HasField(name) else np.nan for f in floors]
        answers[rows, len(numbers)] = [floor.reason for floor in floors]
        for row in rows:
            versions[row] = response.model_version
    return answer_table(answers, versions, log)


def _requests(call: GetFloorsRequest, log: pl.DataFrame) -> Iterator[tuple[list[int], bytes]]:
    if "header_bids" in log:
        log = log.with_columns(pl.col("header_bids").list.sort(descending=True).list.head(1))
    for call.currency, positions, part in by_currency(log):
        for first in range(0, part.height, ROWS_BUILT_AT_ONCE):
            built = slice(first, first + ROWS_BUILT_AT_ONCE)
            impressions, rows = GetFloorsRequest().impressions, positions[built].tolist()
            add_impressions(part[built], impressions.add)
            for start in range(0, len(rows), ROWS_IN_A_CALL):
                request = GetFloorsRequest(impressions=impressions[start : start + ROWS_IN_A_CALL])
                request.MergeFrom(call)
                yield rows[start : start + ROWS_IN_A_CALL], request.SerializeToString()
