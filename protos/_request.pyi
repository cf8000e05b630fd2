from floorcast.features._hasher import Impressions

class FloorsRequest:
    impressions: Impressions
    auction: int
    objective: int
    risk: float
    dry_run: bool
    currency: str

def read_request(message: bytes, max_impressions: int, max_field_bytes: int) -> FloorsRequest: ...
