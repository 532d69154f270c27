"""JSON and JSON Lines, read a case at a time so that each has a line number."""

from __future__ import annotations

import json
import re
from collections import Counter
from typing import Any

from niceeval.model.text import parse_json, show
from niceeval.project.datasets.rows import TOO_DEEP, DatasetError, Row

# A BOM is left between the lines of files that were joined.
_SPACE = re.compile(r"[\s\ufeff]*")


def read_json(text: str, *, lines: bool) -> list[Row]:
    """Reads a list of cases, or cases one after another. People give either form either extension."""
    cursor = _Cursor(text)
    rows: list[Row] = []
    if cursor.take("["):
        while not cursor.take("]"):
            if rows and not cursor.take(","):
                raise DatasetError(cursor.line, "this is not JSON: a comma or the closing ] is missing.")
            rows.append(cursor.value())
        if not cursor.done:
            raise DatasetError(cursor.line, "there is more after the list of cases. Keep to one list.")
        return rows
    while not cursor.done:
        rows.append(cursor.value())
    if len(rows) == 1 and not lines:
        raise DatasetError(rows[0].line, "the file must be a list of cases, as in [{…}, {…}].")
    return rows


class _Cursor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self.line = 1
        self._move(0)

    @property
    def done(self) -> bool:
        return self._at == len(self._text)

    def take(self, mark: str) -> bool:
        found = self._text.startswith(mark, self._at)
        if found:
            self._move(self._at + 1)
        return found

    def value(self) -> Row:
        try:
            _, end = _KEY_CHECKER.raw_decode(self._text, self._at)
            row = Row(self.line, parse_json(self._text[self._at : end]))
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            hint = " JSON has no comments, and no comma after a last item." if "Expecting" in cause else ""
            raise DatasetError(
                error.lineno, f"this is not JSON at column {error.colno}: {cause}.{hint}"
            ) from None
        except RecursionError:
            raise DatasetError(self.line, TOO_DEEP) from None
        except ValueError as error:
            raise DatasetError(self.line, f"the case that starts here cannot be read: {error}.") from None
        self._move(end)
        return row

    def _move(self, to: int) -> None:
        space = _SPACE.match(self._text, to)
        end = space.end() if space else to
        self.line += self._text.count("\n", self._at, end)
        self._at = end


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"the key {show(key, 60)} occurs twice in one object")


_KEY_CHECKER = json.JSONDecoder(object_pairs_hook=_refuse_repeats)
