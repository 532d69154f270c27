"""Excel workbooks, whose cells are read as the text that a CSV export would hold."""

from __future__ import annotations

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime, time
from typing import Any

import openpyxl

from niceeval.project.datasets.rows import MAX_BYTES, DatasetError, Row, choose_key
from niceeval.project.datasets.tables import read_cells

# A sheet's XML is several times the size of its text.
MAX_XML_BYTES = 5 * MAX_BYTES


def read_workbook(data: bytes, key: str | None) -> list[Row]:
    """Reads the sheet named `key`, or the only visible one that holds anything."""
    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_XML_BYTES:
            raise DatasetError(None, f"it unpacks to over {MAX_XML_BYTES >> 20} MiB. Split it.")
        with (
            warnings.catch_warnings(action="ignore"),
            _open(data, True) as values,
            _open(data, False) as formulas,
        ):
            sheets = {sheet.title: sheet for sheet in values.worksheets}
            shown = [
                name for name, sheet in sheets.items() if sheet.sheet_state == "visible" and _filled(sheet)
            ]
            if not shown and key is None:
                return []
            name = choose_key(key, shown, sheets, "sheet")
            rows = list(_rows(sheets[name], formulas[name]))
    except DatasetError:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file.
        raise DatasetError(None, f"this is not an xlsx workbook ({error}). Save it again as one.") from None
    return read_cells(rows)


def _open(data: bytes, values: bool) -> closing[Any]:
    return closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=values))


def _filled(sheet: Any) -> bool:
    return any(value is not None for row in _all_rows(sheet) for value in (cell.value for cell in row))


def _all_rows(sheet: Any) -> Iterator[Any]:
    # Some programs write a wrong size, which would leave rows out.
    sheet.reset_dimensions()
    yield from sheet.iter_rows()


def _rows(values: Any, formulas: Any) -> Iterator[Row]:
    size = 0
    for number, (row, written) in enumerate(zip(_all_rows(values), _all_rows(formulas), strict=True), 1):
        for cell, source in zip(row, written, strict=True):
            if source.data_type == "f" and cell.value is None and cell.data_type == "n":
                cause = f"the formula in {source.coordinate} has no stored value"
                raise DatasetError(number, f"{cause}. Open the file in a spreadsheet program, and save it.")
        cells = [_text(cell.value) for cell in row]
        if (size := size + len(cells) + sum(map(len, cells))) > MAX_BYTES:
            raise DatasetError(number, f"the sheet holds over {MAX_BYTES >> 20} MiB of text. Split it.")
        if any(cell.strip() for cell in cells):
            yield Row(number, cells)


def _text(value: object) -> str:
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bool):
        return str(value).upper()
    # Excel keeps 15 digits, and what lies beyond them is noise.
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
