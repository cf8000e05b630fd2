"""Settled rows as Parquet, queried with DuckDB."""
