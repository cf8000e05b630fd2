"""The columns of a log, and their types once it has been read."""

import polars as pl

FEATURE_COLUMNS = (
    "user_id", "country", "region", "os", "browser", "device", "bandwidth",
    "publisher_id", "domain", "page_url", "channel", "section", "trending",
    "placement_id", "media_type", "ad_size", "ad_position", "referrer",
)  # fmt: skip

PRICE_COLUMNS = (
    "current_floor", "min_floor", "floor", "price", "top_bid", "second_bid", "soft_floor",
    "true_top_bid", "true_second_bid",
)  # fmt: skip

SCHEMA: dict[str, pl.DataType] = {
    "timestamp": pl.Datetime("us", "UTC"),
    **dict.fromkeys(FEATURE_COLUMNS, pl.String()),
    "header_bids": pl.List(pl.Float64()),
    **dict.fromkeys(PRICE_COLUMNS, pl.Float64()),
    "currency": pl.String(),
    "sold": pl.Boolean(),
    "auction": pl.String(),
    "request_id": pl.String(),
    "impression_id": pl.String(),
    "arm": pl.String(),
    "floor_probability": pl.Float64(),
    "model_version": pl.String(),
    # Whose bids the row describes: "exchange" or "header".
    "demand": pl.String(),
}

# JSON Lines logs may carry this under the key `format_version`.
FORMAT_VERSION = 1

# Text that starts like this is written to CSV after an apostrophe, lest a spreadsheet run it.
FORMULA = r"'*\s*[=+\-@]"


def best_header_bid(log: pl.DataFrame) -> pl.Series:
    """The highest of each row's header bids, or 0."""
    if "header_bids" not in log.columns:
        return pl.zeros(log.height, eager=True)
    return log["header_bids"].list.max().fill_null(0.0)
