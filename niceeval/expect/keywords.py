"""Finds misspelt keywords in a JSON Schema, which a validator would skip as extensions."""

from __future__ import annotations

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from referencing.jsonschema import DRAFT202012, specification_with

from niceeval.model import UsageError


def refuse_misspelt(schema: Mapping[str, Any], validator: Any) -> None:
    """Raises `UsageError` for a key, at any depth, that is all but a keyword of this class of validator."""
    keywords = {_plain(name): name for name in validator.VALIDATORS}
    dialect = specification_with(validator.ID_OF(validator.META_SCHEMA), default=DRAFT202012)
    waiting: list[Any] = [schema]
    while waiting:
        if not isinstance(part := waiting.pop(), Mapping):
            continue
        for key in map(str, part):
            if key in validator.VALIDATORS or key.startswith(("x-", "$")):
                continue
            if close := get_close_matches(_plain(key), keywords, 1, 0.85):
                raise UsageError(
                    f"the JSON Schema has {key!r}, which checks nothing. Did you mean {keywords[close[0]]!r}?"
                )
        waiting += dialect.subresources_of(part)


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")
