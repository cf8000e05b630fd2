"""The frame of every HTML report: a verdict, then tables and charts, in one file."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import jinja2

from floorcast.evaluation.table import Table
from floorcast.storage.atomic import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Tone = Literal["good", "bad", "neutral"]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444"]
STYLE: dict[str, Any] = {
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a929c",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "date.converter": "concise",
    "font.size": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "floorcast",
    # A placement may well have dollar signs in its name.
    "text.parse_math": False,
}


@dataclass(frozen=True)
class Chart:
    """`draw` plots on the axes that it is given. Whatever it labels gets a legend."""

    title: str
    draw: Callable[["Axes"], object]
    note: str = ""
    height_inches: float = 3.6


def write_page(
    path: Path,
    title: str,
    verdict: str,
    parts: Sequence[Table | Chart],
    findings: Sequence[str] = (),
    tone: Tone = "neutral",
) -> None:
    """Write a report. The findings are listed under the verdict. All text is escaped."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    sections = [(part, _svg(part) if isinstance(part, Chart) else None) for part in parts]
    page = templates.get_template("page.html").render(
        title=title, verdict=verdict, findings=findings, tone=tone, sections=sections
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _svg(chart: Chart) -> str:
    # Loading it takes a while, and most runs ask for no report.
    import matplotlib.style
    from matplotlib.figure import Figure

    drawing = io.StringIO()
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=(9, chart.height_inches), layout="constrained")
        axes = figure.add_subplot()
        chart.draw(axes)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(drawing, format="svg", metadata=no_metadata)
    document = drawing.getvalue()
    return document[document.index("<svg") :]
