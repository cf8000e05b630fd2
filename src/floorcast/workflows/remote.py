"""Prices the rows of a log by calling a gateway."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
import polars as pl
from numpy.typing import NDArray

from floorcast.auction import Auction
from floorcast.client import open_channel
from floorcast.errors import FloorcastError
from floorcast.features.table import numbers_of, texts_of
from floorcast.pricing._guardrails import objective_number
from floorcast.pricing.batches import by_currency
from floorcast.pricing.table import answer_table
from floorcast.protos._calls import read_answers, write_impressions
from floorcast.protos._decision import DECISION_COLUMNS
from floorcast.protos.floors_pb2 import GetFloorsRequest
from floorcast.settings import Settings

# A second call keeps the gateway busy while the first travels.
ROWS_IN_A_CALL, CALLS_AT_ONCE = 100, 2
TIMEOUT_SECONDS = 30

# From a serialised GetFloorsRequest to its serialised response, as `Pricer.answer` is.
GetFloorsCall = Callable[[bytes], bytes]


@contextmanager
def gateway_at(address: str, settings: Settings) -> Iterator[GetFloorsCall]:
    with open_channel(address, settings.client) as channel:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(
            "/floorcast.v1.FloorService/GetFloors", None, None
        )
        try:
            yield lambda request: call(request, timeout=TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            raise FloorcastError(f"{address}: {error.code().name}: {error.details()}") from None


def price_remotely(
    answer: GetFloorsCall,
    log: pl.DataFrame,
    auction: Auction,
    risk: float | None,
    objective: str | None,
) -> pl.DataFrame:
    """The same table as `price_table` gives."""
    call = GetFloorsRequest(risk=risk, dry_run=True)
    call.auction, call.objective = auction.wire_number, objective_number(objective)  # type: ignore[assignment]

    def ask(request: tuple[NDArray[np.intp], bytes]) -> None:
        rows, message = request
        found = np.full((len(rows), len(DECISION_COLUMNS)), np.nan)
        versions[rows], answers[rows] = read_answers(answer(message), found), found

    answers, versions = np.empty((log.height, len(DECISION_COLUMNS))), np.empty(log.height, object)
    with ThreadPoolExecutor(CALLS_AT_ONCE) as threads:
        list(threads.map(ask, _requests(call, log)))
    return answer_table(answers, versions.tolist(), "floor" in log)


def _requests(
    call: GetFloorsRequest, log: pl.DataFrame
) -> Iterator[tuple[NDArray[np.intp], bytes]]:
    """Serialised requests, each with the positions of its rows."""
    for call.currency, rows, part in by_currency(log):
        terms = call.SerializeToString()
        impressions = write_impressions(texts_of(part), numbers_of(part))
        for start in range(0, part.height, ROWS_IN_A_CALL):
            own = slice(start, start + ROWS_IN_A_CALL)
            yield rows[own], b"".join([terms, *impressions[own]])
