"""CSV and TSV, as spreadsheets and people write them."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from niceeval.model.text import count, show
from niceeval.project.datasets.rows import MAX_BYTES, DatasetError, Row

_SEPARATORS = ",;\t|"
_DECLARATION = re.compile(r'"?sep=([^\w"\n])"?[,;\t]*(?=\n|$)', re.IGNORECASE)
_TOTALS = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
# A header is looked for in this many rows.
_HEAD = 12


def read_table(text: str, usual: str) -> list[Row]:
    """Reads a table's rows. `usual` is the separator that the file's extension stands for."""
    limit = csv.field_size_limit(MAX_BYTES)
    try:
        if declared := _DECLARATION.match(text):
            return _cases(text[declared.end() :], declared[1])
        return _cases(text, _separator(text, usual))
    finally:
        csv.field_size_limit(limit)


def _separator(text: str, usual: str) -> str:
    heads = {separator: _head(text, separator) for separator in dict.fromkeys(usual + _SEPARATORS)}
    splitting = [separator for separator, head in heads.items() if _is_split(head)]
    if len(splitting) < 2 or splitting[0] == "\t":
        return splitting[0] if splitting else usual
    fitting = [separator for separator in splitting if _fits(text, separator)]
    if len(fitting) > 1:
        raise DatasetError(
            heads[fitting[0]][0].line,
            f"the columns could be separated by {' or by '.join(map(show, fitting))}. "
            f"Say which in a first line such as sep={fitting[0]}",
        )
    return fitting[0] if fitting else max(splitting, key=lambda each: len(heads[each][0].value))


def _head(text: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(DatasetError):
        rows.extend(islice(_rows(text, separator, padded=True, strict=False), _HEAD))
    return rows


def _is_split(head: list[Row]) -> bool:
    """Whether the first row has columns or, should that be a title, most of the others do."""
    wide = [len(row.value) > 1 for row in head]
    return any(wide) and (wide[0] or (sum(wide) > 1 and all(wide[wide.index(True) :])))


def _fits(text: str, separator: str) -> bool:
    try:
        return any(len(row.value) > 1 for row in _cases(text, separator))
    except DatasetError:
        return False


def _rows(text: str, separator: str, *, padded: bool, strict: bool = True) -> Iterator[Row]:
    """The rows that hold something, each with the line that it starts on."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=padded, strict=strict)
    line = 1
    try:
        for cells in reader:
            if _filled(cells):
                yield Row(line, [cell.strip() for cell in cells] if padded else cells)
            line = reader.line_num + 1
    except csv.Error:
        raise DatasetError(
            line,
            "a quote in this row is not closed, or text follows the closing quote. "
            'Put the whole cell in quotes, and write a quote inside it as "".',
        ) from None


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _cases(text: str, separator: str) -> list[Row]:
    head = list(islice(_rows(text, separator, padded=False, strict=False), _HEAD))
    if not head:
        return []
    titles = _count_titles(head)
    # Spaces after the header's separators mean that the file was laid out by hand, so they are not data.
    padded = any(cell.startswith(" ") for cell in head[titles].value)
    return _named(*islice(_rows(text, separator, padded=padded), titles, None))


def read_cells(rows: list[Row]) -> list[Row]:
    """Reads a table that is already split into cells, whose rows may leave out their empty ends."""
    width = max((len(row.value) for row in rows), default=0)
    rows = [Row(row.line, row.value + [""] * (width - len(row.value))) for row in rows]
    return _named(*rows[_count_titles(rows[:_HEAD]) :]) if rows else []


def _named(header: Row, *body: Row) -> list[Row]:
    names = _names(header)
    # Exports that were joined repeat their header.
    rows = [row for row in body if len(names) == 1 or row.value != header.value]
    if 0 not in names and 1 in names and rows:
        # pandas and R write their index first, with no name. Row numbers are no part of a case.
        index = [row.value[0].strip() for row in rows]
        if all(map(str.isdecimal, index)):
            rows = [Row(row.line, ["", *row.value[1:]]) for row in rows]
        elif (
            all(index) and len(set(index)) == len(index) and len(names) > 1 and "index" not in names.values()
        ):
            names = {0: "index", **names}
    if rows and _is_totals(rows[-1].value):
        raise DatasetError(rows[-1].line, "this looks like a row of totals, which is not a case. Delete it.")
    kind = dict if all(name == name.lower() for name in names.values()) else _AnyCase
    return [Row(row.line, kind(_case(row, names, header))) for row in rows]


def _is_totals(cells: list[str]) -> bool:
    """Whether a row is a totals row: such a label, sums under some columns and nothing under the others."""
    label, *rest = (cell.strip() for cell in cells)
    return bool(_TOTALS.fullmatch(label)) and "" in rest and not any(map(str.isalpha, "".join(rest)))


class _AnyCase(dict[str, str]):
    """A row whose header has capitals. It keeps them, and answers to each name in lower case too."""

    def __missing__(self, key: str) -> str:
        alike = [cell for name, cell in self.items() if name.lower() == key]
        if len(alike) != 1:
            raise KeyError(key)
        return alike[0]

    def __contains__(self, key: object) -> bool:
        return self.get(key) is not None

    def get(self, key: Any, default: Any = None, /) -> Any:
        try:
            return self[key]
        except KeyError:
            return default


def _count_titles(head: list[Row]) -> int:
    """Counts the one-cell title rows above the header, but only where the header is beyond doubt."""
    index = next((index for index, row in enumerate(head) if _filled(row.value) > 1), 0)
    if index == 0 or any("id" in map(_name, row.value) for row in head[:index]):
        return 0
    title, header = head[index - 1], head[index]
    set_apart = len(title.value) > 1 and header.line > title.line + 1 and index < len(head) - 1
    return index if set_apart or "id" in map(_name, header.value) else 0


def _name(cell: str) -> str:
    name = cell.strip()
    return "id" if name.lower() == "id" else name


def _names(header: Row) -> dict[int, str]:
    """The header's names, by column. A column with no name must hold nothing."""
    names = {column: name for column, name in enumerate(map(_name, header.value)) if name}
    name, times = Counter(names.values()).most_common(1)[0]
    if times > 1:
        raise DatasetError(header.line, f"{times} columns are called {show(name, 60)}. Rename all but one.")
    return names


def _case(row: Row, names: dict[int, str], header: Row) -> dict[str, str]:
    cells = row.value
    stray = next((n for n, cell in enumerate(cells) if n not in names and cell.strip()), None)
    if stray is not None:
        advice = "Name that column, or put quotes round a cell that holds the separator."
        if len(names) == 1:
            advice = f"If line {header.line} is a title, delete it. If not: {advice}"
        raise DatasetError(
            row.line,
            f"column {stray + 1} holds {show(cells[stray], 40)}, "
            f"but the header on line {header.line} has no name for it. {advice}",
        )
    missing = [name for column, name in names.items() if column >= len(cells)]
    if missing:
        raise DatasetError(
            row.line,
            f"this row has {count(len(cells), 'cell')} and stops before column {show(missing[0], 60)}. "
            "Give it a cell for each column, or delete it if it is not a case.",
        )
    return {name: cells[column].strip() if name == "id" else cells[column] for column, name in names.items()}
