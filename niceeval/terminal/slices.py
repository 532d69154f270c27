"""Draws pass rates by slice, for the terminal and as Markdown."""

from __future__ import annotations

from collections.abc import Iterator

from rich.cells import cell_len

from niceeval.model.text import count, shorten
from niceeval.results.slicing import Slice, SliceChange
from niceeval.terminal.comparison import escape_markdown, markdown_row
from niceeval.terminal.figures import one_line, percent, rate_range
from niceeval.terminal.lines import Line

Table = list[list[str]]
_STYLES = {"lower": "red", "worse": "red", "higher": "green", "better": "green"}


def slice_table(by: str, slices: list[Slice]) -> Table:
    """The rows for `show --by`, with their header first."""
    rows = [["experiment", by, "evals", "pass rate", "95% CI", "errored", ""]]
    for each in slices:
        figures = [f"{each.evals:,}", percent(each.pass_rate), rate_range(each.interval), f"{each.errored:,}"]
        rows.append([each.experiment, each.value, *figures, each.stands_out or ""])
    return rows


def change_table(by: str, changes: list[SliceChange]) -> Table:
    """The rows for `compare --by`, with their header first."""
    rows = [[by, "evals", "A", "B", "difference", "95% CI", "regressed", "improved", ""]]
    for each in changes:
        figures = ["0", *["unknown"] * 4]
        if (rate := each.pass_rate) and rate.interval:
            interval = f"{_points(rate.interval.low)} to {_points(rate.interval.high)}"
            figures = [
                f"{rate.evals:,}",
                percent(rate.a),
                percent(rate.b),
                _points(rate.difference),
                interval,
            ]
        rows.append(
            [each.value, *figures, f"{each.regressed:,}", f"{each.improved:,}", each.stands_out or ""]
        )
    return rows


def table_lines(table: Table, labels: int) -> Iterator[Line]:
    """A table whose first `labels` columns are text, and what may be concluded from it."""
    rows = [[one_line(shorten(cell, 60)) for cell in row] for row in table]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    yield Line()
    for number, row in enumerate(rows):
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [
            cell + pad if n < labels else pad + cell
            for n, (cell, pad) in enumerate(zip(row, pads, strict=True))
        ]
        yield Line("  ".join(cells).rstrip(), _STYLES.get(row[-1], "") if number else "bold")
    yield Line(_conclusion(table), "dim")


def table_markdown(table: Table) -> str:
    """A table whose first column is a user's text, as Markdown."""
    rows = [markdown_row([escape_markdown(shorten(name, 60)), *cells]) for name, *cells in table]
    return "\n".join(["", rows[0], "|" + "---|" * len(table[0]), *rows[1:], "", _conclusion(table)])


def _conclusion(table: Table) -> str:
    marked = "Only a marked slice differs" if any(row[-1] for row in table[1:]) else "No slice differs"
    return f"{marked} by more than chance explains among {count(len(table) - 1, 'slice')}."


def _points(difference: float) -> str:
    return f"{difference * 100:+.1f}"
