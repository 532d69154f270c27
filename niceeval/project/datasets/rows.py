"""What the readers of every format share."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from niceeval.model.base import hint
from niceeval.model.text import MAX_NESTING, show

MAX_BYTES = 100 << 20
TOO_DEEP = f"values are nested more than {MAX_NESTING} deep. Flatten them."


class Row(NamedTuple):
    line: int
    value: Any


class DatasetError(Exception):
    """A fault at one line of a file, or in the whole of it. The reader adds the file's name."""

    def __init__(self, line: int | None, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def choose_key(key: str | None, likely: list[str], every: Collection[str], noun: str) -> str:
    """The name of the list or sheet that holds the cases: `key`, or else the only likely one."""
    if key is not None and key not in every:
        raise DatasetError(None, f"it has no {noun} called {key!r}. {hint(key, every)}")
    if key is None and len(likely) > 1:
        names = " or ".join(show(name, 60) for name in likely[:10])
        raise DatasetError(
            None, f"the cases could be in {names}. Say which, as in key={show(likely[0], 60)}."
        )
    return likely[0] if key is None else key
