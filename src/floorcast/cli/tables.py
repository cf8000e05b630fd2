"""Results in the terminal."""

import re
import sys

import rich.box
import rich.console
import rich.table

from floorcast.reports.report import Chart, Report
from floorcast.reports.table import Table

CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# A pipe has no edge to wrap at.
PIPE_WIDTH = 400


def print_report(report: Report) -> None:
    """Print the verdict, the findings under it, and the tables. Text is never read as markup."""
    width = None if sys.stdout.isatty() else PIPE_WIDTH
    console = rich.console.Console(markup=False, emoji=False, highlight=False, width=width)
    console.print(_plain(report.verdict), style="bold")
    for finding in report.findings:
        console.print(f"- {_plain(finding)}")
    for part in report.unfolded:
        if isinstance(part, Chart):
            continue
        console.print(f"\n{_plain(part.title)}", style="bold")
        if isinstance(part, Table):
            grid = _grid(part, tight=False)
            fits = console.measure(grid).maximum < console.width
            console.print(grid if fits else _grid(part, tight=True))
        else:
            console.print("\n".join(map(_plain, part.text.splitlines())), soft_wrap=True)
        if part.note:
            console.print(_plain(part.note), style="dim")


def _grid(table: Table, tight: bool) -> rich.table.Table:
    padding = 0 if tight else (0, 1)
    grid = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=padding
    )
    for position, column in enumerate(table.columns):
        heading = _plain(column).replace(" ", "\n" if tight else " ")
        is_text = position < table.text_columns
        grid.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_plain, row))
    return grid


def _plain(text: str) -> str:
    return CONTROL_CHARACTERS.sub(" ", text)
