"""What the readers of every format share."""

from __future__ import annotations

from typing import Any, NamedTuple

from niceeval.model.text import MAX_NESTING

MAX_BYTES = 100 << 20
TOO_DEEP = f"values are nested more than {MAX_NESTING} deep. Flatten them."


class Row(NamedTuple):
    line: int
    value: Any


class DatasetError(Exception):
    """A fault at one line of a file. `load_cases` adds the file's name."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line
