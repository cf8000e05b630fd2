"""A report as one HTML file."""

import io
import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from floorcast.atomic import replacing
from floorcast.reports.report import COLOURS, Chart, Report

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
    "axes.titlesize": 10,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "floorcast",
    # A placement may well have dollar signs in its name.
    "text.parse_math": False,
}


def write_page(path: Path, report: Report) -> None:
    """All text is escaped."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    sections = [(part, _svg(part) if isinstance(part, Chart) else None) for part in report.parts]
    page = templates.get_template("page.html").render(vars(report), sections=sections)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _svg(chart: Chart) -> str:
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
