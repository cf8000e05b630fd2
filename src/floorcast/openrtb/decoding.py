"""Decodes a bid request's JSON, and skips the bulky parts that no floor depends on."""

from codecs import BOM_UTF8
from functools import lru_cache
from typing import Any, TypedDict

import msgspec

from floorcast.errors import RequestError
from floorcast.openrtb.bid_request import Json

# What is read. Consent strings, supply chains and id lists are not here.
WHOLE_PARTS = ("id", "at", "imp", "site", "app", "dooh", "device", "regs")
USER_PARTS = ("id", "geo")
# A field of the wrong type must not stop an auction.
NOT_AN_OBJECT = list[Any] | str | int | float | bool | None


def decode_bid_request(source: bytes, paths: tuple[str, ...]) -> Json:
    """`paths` names further fields to keep, such as `ext.section`. Raises RequestError."""
    try:
        bid_request = _decoder(paths).decode(source.removeprefix(BOM_UTF8))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RequestError(f"bid_request: not valid JSON: {error}") from None
    if type(bid_request) is not dict:
        raise RequestError("bid_request: must be a JSON object")
    return bid_request


@lru_cache(maxsize=8)
def _decoder(paths: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    whole = dict.fromkeys((*WHOLE_PARTS, *(path.partition(".")[0] for path in paths)), Any)
    user = _object_with(dict.fromkeys(USER_PARTS, Any))
    data = _object_with({"currency": Any})
    floors = _object_with({"floorMin": Any, "floorMinCur": Any, "data": data})
    ext = _object_with({"prebid": _object_with({"floors": floors})})
    return msgspec.json.Decoder(_object_with({"user": user, "ext": ext} | whole))


def _object_with(fields: dict[str, Any]) -> Any:
    return TypedDict("Object", fields, total=False) | NOT_AN_OBJECT  # type: ignore[operator]
