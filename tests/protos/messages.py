"""Impression messages from the rows of a log."""

from collections.abc import Callable
from typing import Any

import polars as pl

from floorcast.features.fields import TEXT_FIELDS
from floorcast.protos.floors_pb2 import Impression

PRICE_FIELDS = {"current_floor": "current_floor", "min_floor": "min_floor", "floor": "probe_floor"}


def add_impressions(log: pl.DataFrame, add: Callable[[], Impression]) -> None:
    """Fill in a message from `add` for each row, such as `request.impressions.add`."""
    impressions = [add() for _ in range(log.height)]

    def filled(column: str, convert: pl.Expr | None = None) -> list[tuple[Impression, Any]]:
        if column not in log.columns:
            return []
        values = log[column] if convert is None else log.select(convert).to_series()
        return [
            pair for pair in zip(impressions, values.to_list(), strict=True) if pair[1] is not None
        ]

    for field in TEXT_FIELDS:
        part, name = field.proto_path.split(".")
        for impression, text in filled(field.column):
            setattr(getattr(impression, part), name, text)
    for column, name in (PRICE_FIELDS | {"impression_id": "id"}).items():
        for impression, value in filled(column):
            setattr(impression, name, value)
    for impression, microseconds in filled("timestamp", pl.col("timestamp").dt.epoch("us")):
        moment = impression.context.timestamp
        moment.seconds, moment.nanos = divmod(1000 * microseconds, 10**9)
    for impression, prices in filled("header_bids"):
        for price in prices:
            impression.header_bids.add(price=price)
