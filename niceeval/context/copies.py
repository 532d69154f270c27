"""Copies evidence for an eval to read, many times faster than `deepcopy`."""

from __future__ import annotations

from copy import deepcopy
from datetime import datetime
from typing import Any

from niceeval.model import Record, ToolCall

_FIXED = frozenset({str, int, float, bool, type(None), datetime})


def copy_of(value: Any) -> Any:
    """A copy that shares nothing which can change."""
    kind = type(value)
    if kind in _FIXED:
        return value
    if kind is list:
        return [item if type(item) in _FIXED else copy_of(item) for item in value]
    if kind is dict:
        return {key: item if type(item) in _FIXED else copy_of(item) for key, item in value.items()}
    if kind is ToolCall:
        return ToolCall(
            value.call_id,
            value.name,
            value.tool,
            copy_of(value.input),
            [*value.targets],
            value.parent_call_id,
            value.status,
            copy_of(value.output),
            value.code,
            value._serial,
        )
    if isinstance(value, Record):
        twin = value.__copy__()
        fields = twin.__dict__
        for name, item in fields.items():
            if type(item) not in _FIXED:
                fields[name] = copy_of(item)
        return twin
    return deepcopy(value)
