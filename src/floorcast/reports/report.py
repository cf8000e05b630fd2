"""What a command has to say: a plain verdict, findings, and then tables and charts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from floorcast.reports.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Tone = Literal["good", "bad", "neutral"]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444"]


@dataclass(frozen=True)
class Chart:
    """`draw` plots on the axes that it is given. Whatever it labels gets a legend."""

    title: str
    draw: Callable[["Axes"], object]
    note: str = ""
    height_inches: float = 3.6


@dataclass(frozen=True)
class Report:
    """A terminal leaves out the title and the charts."""

    title: str
    verdict: str
    parts: Sequence[Table | Chart] = ()
    findings: Sequence[str] = ()
    tone: Tone = "neutral"

    @property
    def tables(self) -> list[Table]:
        return [part for part in self.parts if isinstance(part, Table)]
