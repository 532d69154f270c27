"""Turns values from users and agents into text that is safe to store and show."""

from __future__ import annotations

import json
import re
from typing import Any

MAX_NESTING = 100

_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# Controls, and the bidirectional overrides that can reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def repair(text: str) -> str:
    """Makes text valid Unicode, by replacing lone surrogates with U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Spells out what a terminal would obey or XML would refuse. Newlines and tabs stay."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def shorten(text: str, limit: int) -> str:
    """The first `limit` characters of the text, with "…" added if any were cut."""
    return text if len(text) <= limit else text[:limit] + "…"


def show(value: object, limit: int = 500) -> str:
    """A value as a person would write it in an assertion."""
    if isinstance(value, str):
        value = value[: limit + 1]
    if value is None or isinstance(value, str | int | float | dict | list):
        try:
            return shorten(json.dumps(value, ensure_ascii=False, default=_describe), limit)
        except (TypeError, ValueError):
            pass
    return shorten(_describe(value), limit)


def _describe(value: object) -> str:
    if isinstance(value, re.Pattern):
        return f"/{value.pattern}/"
    return getattr(value, "__name__", None) or repr(value)


def count(n: int, noun: str) -> str:
    """A number with its noun, as in "1 eval" or "2,000 evals"."""
    return f"{n:,} {noun}" if n == 1 else f"{n:,} {noun}s"


def parse_json(text: str, decoder: json.JSONDecoder | None = None) -> Any:
    """Reads JSON, by default strictly, with exact integers and repaired text. Raises ValueError."""
    try:
        value = (decoder or _DECODER).decode(text)
    except RecursionError:
        raise ValueError(f"nested more than {MAX_NESTING} deep") from None
    if text.count("[") + text.count("{") > MAX_NESTING:
        _check_nesting(value)
    if _ESCAPED_SURROGATE.search(text):
        return json.loads(repair(json.dumps(value, ensure_ascii=False)))
    return value


def as_json(value: object) -> Any:
    """A copy of the value as it would come back from storage. Raises ValueError if it is not JSON."""
    try:
        return parse_json(json.dumps(value, allow_nan=False))
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [item for box in containers for item in (box.values() if isinstance(box, dict) else box)]
    raise ValueError(f"nested more than {MAX_NESTING} deep")


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_refuse)
