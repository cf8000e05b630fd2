"""Prices the rows of a log by calling a gateway."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import grpc
import numpy as np
import polars as pl

from floorcast.auctions.kind import Auction
from floorcast.client.channel import open_channel
from floorcast.errors import FloorcastError
from floorcast.features.messages import add_impressions
from floorcast.pricing._desk import ANSWER_COLUMNS
from floorcast.pricing._guardrails import objective_number
from floorcast.pricing.table import answer_table, currency_groups
from floorcast.protos.floors_pb2 import GetFloorsRequest, GetFloorsResponse
from floorcast.settings import Settings

ROWS_IN_A_CALL = 100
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
    answers, versions = (
        np.full((log.height, len(ANSWER_COLUMNS)), np.nan),
        np.empty(log.height, object),
    )
    numbers = ANSWER_COLUMNS[: ANSWER_COLUMNS.index("reason")]
    for currency, rows in currency_groups(log, ROWS_IN_A_CALL):
        request = GetFloorsRequest(risk=risk, currency=currency, dry_run=True)
        request.auction, request.objective = auction.wire_number, objective_number(objective)  # type: ignore[assignment]
        add_impressions(log[rows], request.impressions.add)
        response = GetFloorsResponse.FromString(answer(request.SerializeToString()))
        answers[rows, : len(numbers) + 1] = [
            [
                *(getattr(floor, name) if floor.HasField(name) else np.nan for name in numbers),
                floor.reason,
            ]
            for floor in response.floors
        ]
        versions[rows] = response.model_version
    return answer_table(answers, versions.tolist(), log)
