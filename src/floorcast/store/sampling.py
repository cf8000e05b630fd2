"""Even samples of stored rows."""

from floorcast.store.sql import Sql


def drawn(share: float) -> Sql:
    """A condition that this share of rows meets. A larger share draws the same rows and more."""
    return t"hash(_row) <= {min(share, 1.0) * 2.0**64}"
