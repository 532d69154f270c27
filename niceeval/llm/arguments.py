"""Reads the JSON that a model writes."""

from __future__ import annotations

import json
from typing import Any

from niceeval.model.text import parse_json


def parse_arguments(text: str) -> Any:
    """The value of a model's JSON, which may have raw line breaks in its strings.

    Raises ValueError if it is not JSON, or gives one name two different values.
    """
    return parse_json(text, _DECODER)


def _agreed(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if any(fields[name] != value for name, value in pairs):
        raise ValueError("a name has two values")
    return fields


_DECODER = json.JSONDecoder(
    strict=False, object_pairs_hook=_agreed, parse_float=parse_json, parse_constant=parse_json
)
