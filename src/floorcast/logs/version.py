"""The log's format version. It stands apart so that the gateway need not load polars."""

# JSON Lines logs may carry this under the key `format_version`. Version 2 only adds columns.
FORMAT_VERSION = 2
