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
    draw: Callable[[Axes], object]
    note: str = ""
    height_inches: float = 3.6


@dataclass(frozen=True)
class Listing:
    """Text to copy as it is, such as a settings file."""

    title: str
    text: str
    note: str = ""


@dataclass(frozen=True)
class Fold:
    """Parts that few readers need. A page shows them closed."""

    title: str
    parts: Sequence[Table | Chart]
    note: str = ""


@dataclass(frozen=True)
class KeyFigure:
    label: str
    value: str
    detail: str = ""


Part = Table | Chart | Listing | Fold


@dataclass(frozen=True)
class Report:
    """A terminal leaves out the title, the key figures and the charts."""

    title: str
    verdict: str
    parts: Sequence[Part] = ()
    findings: Sequence[str] = ()
    tone: Tone = "neutral"
    # They repeat what the words and tables say, for a reader who only glances.
    key_figures: Sequence[KeyFigure] = ()

    @property
    def unfolded(self) -> list[Table | Chart | Listing]:
        groups = (part.parts if isinstance(part, Fold) else [part] for part in self.parts)
        return [part for group in groups for part in group]

    @property
    def tables(self) -> list[Table]:
        return [part for part in self.unfolded if isinstance(part, Table)]


def short(name: str, longest: int = 26) -> str:
    """A name that fits on a chart. Placements and settings differ most at their ends."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= longest else f"{name[:6]}…{name[7 - longest :]}"


def space_dates(axes: Axes) -> None:
    """Puts few enough dates on the x axis for a phone."""
    from matplotlib import dates

    locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
