from typing import Any

class OpenRtbRequest:
    bid_request: bytes
    auction: int
    def __init__(self, message: bytes) -> None: ...
    def native(self, id: str, auction: int, currency: str, impressions: list[bytes]) -> bytes: ...

def write_visit(user: dict[str, Any], page: dict[str, Any], referrer: str) -> bytes: ...
def write_impression(
    visit: bytes, id: str, placement: dict[str, Any], floor: float | None
) -> bytes: ...
def write_unpriced_floor(impression_id: str, floor: float) -> bytes: ...
def write_openrtb_response(
    id: str,
    floors: list[bytes],
    currencies: list[str],
    impressions: list[bytes],
    answers: list[tuple[bytes, list[int]]],
) -> bytes: ...
