"""Hashes dicts whose values need no cleaning. On a few rows, polars costs far more than pricing."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from floorcast.auction import HIGHEST_PRICE
from floorcast.features._hasher import Impressions
from floorcast.features.table import NUMBERS
from floorcast.ingest.reader import OWN_KEYS, wanted_columns
from floorcast.ingest.skipped import IN_MEMORY
from floorcast.logs.schema import FEATURE_COLUMNS
from floorcast.pricing.batches import BATCH_ROWS, Batch, Batches
from floorcast.settings import Settings

# The reader checks these too, though no floor depends on them.
OTHERS = ("arm", "model_version")


class PlainRows:
    def __init__(self, settings: Settings) -> None:
        self._wanted, self._currencies = wanted_columns(settings), {None, *settings.all_rates()}

    def batches(self, rows: Sequence[Mapping[str, Any]]) -> Batches | None:
        """None unless every value is plain. The reader of logs takes the rest, and names faults."""
        try:
            return self._hash(rows) if 0 < len(rows) <= BATCH_ROWS else None
        except TypeError, ValueError, AttributeError:
            return None

    def _hash(self, rows: Sequence[Mapping[str, Any]]) -> Batches | None:
        keys = list({key: None for row in rows for key, _ in row.items()})
        found = self._wanted.locate(IN_MEMORY, keys) if self._wanted.count_in(keys) else {}
        columns = {name: [row.get(keys[at]) for row in rows] for name, at in found.items()}
        (currency,) = set(columns.get("currency", [None]))
        if currency not in self._currencies or not columns.keys().isdisjoint(OWN_KEYS):
            return None
        impressions = Impressions(len(rows))
        for name in columns.keys() & {*FEATURE_COLUMNS, *OTHERS}:
            texts = [b"" if each is None else str.encode(each) for each in columns[name]]
            if name not in OTHERS:
                impressions.hash_column(name, b"".join(texts), list(map(len, texts)))
        for at, name in enumerate(NUMBERS):
            read = {"timestamp": _seconds, "header_bids": _best_bid}.get(name, _price)
            impressions.numbers[:, at] = list(map(read, columns.get(name, [None])))
        batch = Batch(currency or "", np.arange(len(rows)), impressions)
        return Batches(len(rows), "floor" in columns, [batch])


def _price(value: Any) -> float:
    if value is None:
        return np.nan
    if type(value) not in (float, int) or not 0 <= value <= HIGHEST_PRICE:
        raise ValueError
    return float(value)


def _best_bid(bids: Any) -> float:
    if bids is not None and (type(bids) is not list or None in bids):
        raise ValueError
    return max(map(_price, bids or ()), default=0.0)


def _seconds(time: Any) -> float:
    if time is None:
        return np.nan
    time = time if type(time) is datetime else datetime.fromisoformat(time)
    if time.tzinfo is None or time.year <= 1970:
        raise ValueError
    return float(time.timestamp())
