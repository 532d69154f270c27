"""JSON and JSON Lines, read a case at a time so that each has a line number."""

from __future__ import annotations

import json
import re
from collections import Counter
from typing import Any

from niceeval.model.text import parse_json, show
from niceeval.project.datasets.rows import TOO_DEEP, DatasetError, Row, choose_key

# A BOM is left between the lines of files that were joined.
_SPACE = re.compile(r"[\s\ufeff]*")


def read_json(text: str, *, lines: bool, key: str | None = None) -> list[Row]:
    """Reads a list of cases, an object that holds one, or cases one after another.

    People give any of these either extension. `lines` makes a lone object a case of its own.
    """
    is_list, rows = read_values(text)
    if not is_list and len(rows) > 1 and isinstance(rows[0].value, list):
        raise DatasetError(rows[1].line, "there is more after the list of cases. Keep to one list.")
    if is_list or len(rows) != 1 or (lines and key is None):
        if key is not None:
            raise DatasetError(None, "key= names a list inside an object, and this file is not one object.")
        return rows
    members = rows[0].value if isinstance(rows[0].value, dict) else {}
    lists = {name: value for name, value in members.items() if isinstance(value, list)}
    likely = [name for name, value in lists.items() if any(isinstance(item, dict) for item in value)]
    if not likely and key is None:
        raise DatasetError(rows[0].line, "the file must be a list of cases, as in [{…}, {…}].")
    return _Cursor(text).member(choose_key(key, likely, lists, "list"))


def read_values(text: str) -> tuple[bool, list[Row]]:
    """Whether the text is one list, and its items; or else the values that follow one another."""
    cursor = _Cursor(text)
    rows: list[Row] = []
    if cursor.take("["):
        first, rows = cursor.line, cursor.items()
        if cursor.done:
            return True, rows
        rows = [Row(first, [row.value for row in rows])]
    while not cursor.done:
        rows.append(cursor.value())
    return False, rows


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

    def items(self) -> list[Row]:
        """Reads the rest of a list whose [ has been taken."""
        rows: list[Row] = []
        while not self.take("]"):
            if rows and not self.take(","):
                raise DatasetError(self.line, "this is not JSON: a comma or the closing ] is missing.")
            rows.append(self.value())
        return rows

    def member(self, name: str) -> list[Row]:
        """Reads the list of this name, in an object that is known to be valid and to have it."""
        self.take("{")
        while (self.value().value, self.take(":")) != (name, True):
            self.value()
            self.take(",")
        self.take("[")
        return self.items()

    def value(self) -> Row:
        try:
            _, end = _KEY_CHECKER.raw_decode(self._text, self._at)
            row = Row(self.line, parse_json(self._text[self._at : end], _DECODER))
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


# Python's json writes NaN for what pandas calls a missing value.
_DECODER = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else float(word))
_KEY_CHECKER = json.JSONDecoder(object_pairs_hook=_refuse_repeats)
