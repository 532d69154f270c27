"""The cases of a run's evals, in the form that `cases.json` holds."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Set
from datetime import date, time
from enum import Enum
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from niceeval.model import Record
from niceeval.model.text import repair, shorten
from niceeval.results.redact import MAX_VALUE, redact
from niceeval.results.secrets import Secrets

MAX_DEPTH = 50


class _Field(Record):
    value: Any = None


def storable(case: object, depth: int = 0) -> Any:
    """A case as JSON. It runs none of the case's code but `str`, and uses up no iterator."""
    if isinstance(case, Enum):
        return storable(case.value, depth)
    if case is None or isinstance(case, bool | int):
        return case
    if isinstance(case, float):
        # NaN is how pandas says that a cell is empty.
        return None if math.isnan(case) else case if math.isfinite(case) else str(case)
    if isinstance(case, date | time):
        return case.isoformat()
    if isinstance(case, bytes | bytearray):
        return f"[{len(case):,} bytes]"
    if depth >= MAX_DEPTH:
        return "[nested too deep to store]"
    if isinstance(case, list | tuple | Set) and not hasattr(case, "_fields"):
        return [
            storable(item, depth + 1) for item in (sorted(case, key=str) if isinstance(case, Set) else case)
        ]
    if (fields := _fields(case, top=depth == 0)) is not None:
        return {repair(str(name)): storable(value, depth + 1) for name, value in fields.items()}
    return repair(case if isinstance(case, str) else shorten(str(getattr(case, "__name__", case)), 1000))


def _fields(case: Any, *, top: bool) -> Mapping[Any, Any] | None:
    if isinstance(case, Mapping):
        return case
    if isinstance(case, BaseModel):
        return dict(iter(case))
    if isinstance(case, tuple):
        return dict(zip(case._fields, case, strict=True))  # type: ignore[attr-defined]
    if dataclasses.is_dataclass(case) and not isinstance(case, type):
        return {field.name: getattr(case, field.name, None) for field in dataclasses.fields(case)}
    # Deeper down, such an object is more likely a client or a connection than data.
    public = {name: value for name, value in getattr(case, "__dict__", {}).items() if name[:1] != "_"}
    return public if top and public and not callable(case) else None


def masked_cases(cases: Mapping[str, Any], secrets: Secrets) -> dict[str, Any]:
    """Storable cases by eval id, masked. Each field is cut alone, so a large one costs no other."""
    data = to_json(cases)
    if not secrets.may_be_in(data) and (len(data) <= MAX_VALUE or _all_small(cases)):
        return dict(cases)

    def masked(value: Any) -> Any:
        return redact(_Field(value=value), secrets).value

    return {
        name: {secrets.mask(key): masked(value) for key, value in case.items()}
        if isinstance(case, dict)
        else masked(case)
        for name, case in cases.items()
    }


def _all_small(cases: Mapping[str, Any]) -> bool:
    return all(len(to_json(case)) <= MAX_VALUE for case in cases.values())
