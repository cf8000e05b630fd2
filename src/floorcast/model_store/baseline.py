"""What each cell earned before any was held out, kept with the models to outlast the logs."""

from pathlib import Path

import polars as pl

from floorcast.atomic import replacing
from floorcast.auction import Auction

FORMAT = {"floorcast_format_version": "1"}


def read_baseline(models_dir: Path, auction: Auction) -> pl.DataFrame | None:
    """None if there is none that can be read. The brake then finds it in the logs again."""
    path = _path(models_dir, auction)
    try:
        known = FORMAT.items() <= pl.read_parquet_metadata(path).items()
        return pl.read_parquet(path, glob=False) if known else None
    except OSError, pl.exceptions.PolarsError:
        return None


def keep_baseline(models_dir: Path, auction: Auction, baseline: pl.DataFrame) -> None:
    with replacing(_path(models_dir, auction)) as draft:
        baseline.write_parquet(draft, metadata=FORMAT)


def _path(models_dir: Path, auction: Auction) -> Path:
    return models_dir / f"{auction.model_name}.baseline.parquet"
