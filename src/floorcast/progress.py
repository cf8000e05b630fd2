"""How a long job says how far it has come."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

# Takes the stage, the rows done, and the total if it is known.
Progress = Callable[[str, float, float | None], None]


def no_progress(stage: str, done: float, total: float | None) -> None:
    pass


def labelled(progress: Progress, label: str) -> Progress:
    return lambda stage, done, total: progress(f"{label}: {stage}", done, total)


def counted(
    chunks: Iterable[pl.DataFrame], progress: Progress, stage: str, total: int | None = None
) -> Iterator[pl.DataFrame]:
    """The same chunks. Each counts as done when the next is asked for."""
    progress(stage, rows := 0, total)
    for chunk in chunks:
        yield chunk
        progress(stage, rows := rows + chunk.height, total)
