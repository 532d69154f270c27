"""Encodes any text as valid Unicode, and any value as JSON."""

import dataclasses
import datetime
import decimal
import enum
import json
import os
import uuid
from collections.abc import Mapping
from typing import Any, Final


class _Absent(enum.Enum):
    ABSENT = enum.auto()

    def __repr__(self) -> str:
        return "ABSENT"


ABSENT: Final = _Absent.ABSENT
"""The marker for no value at all, since `None` means JSON's `null`."""


def repair(text: str) -> str:
    """Joins split surrogate pairs, and replaces each lone half with U+FFFD."""
    if not isinstance(text, str):
        raise TypeError(f"expected text, got {type(text).__name__}: {text!r:.80}")
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def to_bytes(data: str | bytes) -> bytes:
    return repair(data).encode() if isinstance(data, str) else bytes(memoryview(data))


def simplify(value: Any) -> Any:
    """Converts an object that `json` cannot encode into a simpler one. This is the encoder's `default`."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    match value:
        case Mapping():
            return dict(value)
        case set() | frozenset():
            return sorted(value, key=repr)
        case enum.Enum():
            return value.value
        case datetime.date() | datetime.time():
            return value.isoformat()
        case decimal.Decimal() | uuid.UUID() | os.PathLike():
            return str(value)
        case bytes() | bytearray():
            return value.decode(errors="replace")
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON: convert it to a dict, list or text")


_strict = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=simplify)


def dumps(value: Any) -> str:
    """JSON text, empty for ABSENT. JSON has no NaN or Infinity, so they go as strings."""
    if value is ABSENT:
        return ""
    try:
        return repair(_strict.encode(value))
    except ValueError:
        return repair(_strict.encode(json.loads(json.dumps(value, default=simplify), parse_constant=str)))
