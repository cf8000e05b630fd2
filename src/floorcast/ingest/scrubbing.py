"""Takes out of URLs what can identify a person, as the gateway does before it logs one."""

import polars as pl

from floorcast.features._hasher import scrubbed_url
from floorcast.features.fields import TEXT_FIELDS, Spelling

URL_COLUMNS = [field.column for field in TEXT_FIELDS if field.spelling is Spelling.URL]
# A URL with none of these has no query, fragment, password or session id.
MARKS = "[?#@;]"


def scrubbed(log: pl.DataFrame) -> pl.DataFrame:
    for name in (name for name in URL_COLUMNS if name in log):
        if len(urls := log[name].filter(log[name].str.contains(MARKS)).unique()):
            public = pl.Series([scrubbed_url(url) or None for url in urls], dtype=pl.String)
            log = log.with_columns(pl.col(name).replace(urls, public))
    return log
