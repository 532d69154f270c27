"""Names for cases that stay the same when rows are added or moved."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, BaseModel

from niceeval.model import UsageError
from niceeval.model.text import show

SHORT_HASH = 10

_ABSENT = object()
# Their `str` says all that there is to them.
_SPELT_OUT = (bytes, bytearray, complex, range, Decimal, Fraction, date, time, timedelta, UUID, AnyUrl)


class _Unstable(Exception):
    """A value that would hash differently in another process."""


def case_ids(cases: Iterable[object]) -> list[str]:
    """Each case's `id` key or attribute, else a short hash of its content. Equal cases get a counter."""
    numbers: dict[str, int] = {}
    repeats: Counter[str] = Counter()
    for number, case in enumerate(cases, 1):
        name = _given_id(case, number)
        if name is None:
            name = _short_hash(case, number)
            repeats[name] += 1
            name += f"-{repeats[name]}" if repeats[name] > 1 else ""
        if name in numbers:
            raise UsageError(
                f"Cases {numbers[name]} and {number} both have the id {show(name, 80)}. Give each its own."
            )
        numbers[name] = number
    return list(numbers)


def case_digest(case: object) -> str | None:
    """A hash of the whole case that is the same in every process, or None if it has no stable form."""
    try:
        return _content_hash(case)
    except _Unstable:
        return None


def _given_id(case: object, number: int) -> str | None:
    value = case.get("id", _ABSENT) if isinstance(case, Mapping) else getattr(case, "id", _ABSENT)
    if value is _ABSENT:
        return None
    if isinstance(value, Enum):
        value = value.value
    if value is None or (isinstance(value, str) and not value.strip()):
        raise UsageError(f"Case {number} has an empty id. Fill it in, or leave `id` out of every case.")
    if isinstance(value, str | int | float | Decimal | UUID | date | PurePath) or hasattr(value, "__index__"):
        return str(value)
    raise UsageError(f"The id of case {number} is {show(value, 80)}. Make it text or a number.")


def _short_hash(case: object, number: int) -> str:
    try:
        return _content_hash(case)[:SHORT_HASH]
    except _Unstable as error:
        raise UsageError(
            f"Case {number} holds {error}, so it cannot be named by its content. "
            "Give it an `id` key or attribute."
        ) from None


def _content_hash(case: object) -> str:
    try:
        return hashlib.sha256(json.dumps(_canonical_form(case)).encode()).hexdigest()
    except RecursionError:
        raise _Unstable("itself, or values nested too deep") from None


def _canonical_form(value: object) -> Any:
    """JSON that tells types apart, and does not depend on the order of a dict or a set."""
    if isinstance(value, Enum):
        return ["enum", type(value).__name__, value.name, _canonical_form(value.value)]
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return [
            "dict",
            *sorted(
                ([_canonical_form(key), _canonical_form(item)] for key, item in value.items()), key=_by_key
            ),
        ]
    if isinstance(value, list | tuple):
        return ["list", *map(_canonical_form, value)]
    if isinstance(value, Set):
        return ["set", *sorted(map(_canonical_form, value), key=json.dumps)]
    if isinstance(value, PurePath):
        return ["path", value.as_posix()]
    if isinstance(value, re.Pattern):
        return ["pattern", _canonical_form(value.pattern), value.flags]
    if isinstance(value, _SPELT_OUT):
        return ["text", type(value).__name__, str(value)]
    return ["object", type(value).__name__, _canonical_form(_fields(value))]


def _by_key(pair: list[Any]) -> str:
    return json.dumps(pair[0])


def _fields(value: object) -> dict[str, Any]:
    if isinstance(value, BaseModel):
        return dict(iter(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, SimpleNamespace):
        return vars(value)
    raise _Unstable(f"a value of type {type(value).__name__}")
