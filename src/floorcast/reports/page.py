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

# A chart is drawn for each kind of screen, since its text would shrink with it.
CHART_INCHES = {"wide": 9, "narrow": 4}
LEGEND_ENTRY_INCHES = 1.9
# A longer table shows the rest of its rows on request.
SHOWN_ROWS = 12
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
    page = templates.get_template("page.html").render(
        vars(report), svg=_svg, widths=CHART_INCHES, shown_rows=SHOWN_ROWS
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _svg(chart: Chart, width_inches: float) -> str:
    drawing = io.StringIO()
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=(width_inches, chart.height_inches), layout="constrained")
        axes = figure.add_subplot()
        chart.draw(axes)
        if axes.get_legend_handles_labels()[0]:
            figure.legend(
                *axes.get_legend_handles_labels(),
                loc="outside upper left",
                ncols=int(width_inches / LEGEND_ENTRY_INCHES),
            )
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(drawing, format="svg", metadata=no_metadata)
    document = drawing.getvalue()
    return document[document.index("<svg") :]
