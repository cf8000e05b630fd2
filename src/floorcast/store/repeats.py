"""Finds the rows that repeat another's ids: retries, and reports of no sale that a win replaces."""

from floorcast.store.database import Database
from floorcast.store.sql import Sql

REASON = "repeats of a request_id and impression_id"
# Ids need only be unique within one kind of auction, and one publisher or else one domain.
KEY = t"""hash(concat_ws(
    chr(31), coalesce(auction, ''), coalesce(publisher_id, domain, ''), request_id, impression_id
))"""


def repeats_among(database: Database, rows: Sql) -> Sql:
    """A table of the rows that must go. Of those with one key, the first sale stays, or else the
    first row."""
    keyed = t"""(
        SELECT {KEY} AS key, sold, _row, _hour, _file FROM {rows}
        WHERE request_id IS NOT NULL AND impression_id IS NOT NULL
    )"""
    # Few keys repeat, so finding those first leaves little to sort.
    repeated = database.saved(t"SELECT key FROM {keyed} GROUP BY key HAVING count(*) > 1")
    return database.saved(t"""
        SELECT _row, _hour, _file FROM {keyed} SEMI JOIN {repeated} USING (key)
        QUALIFY row_number() OVER (PARTITION BY key ORDER BY sold DESC NULLS LAST, _row) > 1
    """)
