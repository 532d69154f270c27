"""Calls an author's predicate, and reads its verdict."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

from niceeval.expect.matcher import Match, call_predicate
from niceeval.model.text import shorten

_VERDICTS = frozenset(
    {"pass", "passed", "passes", "passing", "ok", "success", "succeeded", "valid", "correct", "match"}
    | {"matched", "matches", "verdict", "result", "outcome", "grade", "score", "status"}
)
_FAILURES = frozenset({"fail", "failed", "failure", "false", "no", "incorrect"})
_REASONS = ("reason", "reasoning", "message", "detail", "explanation", "comment", "error")


def ask(predicate: Any, value: Any) -> Match:
    """The predicate's verdict on a value, with its reason if it gave one."""
    return read_verdict(call_predicate(predicate, value))


def read_verdict(result: Any) -> Match:
    """A result's truth, except that a tuple, dict or object which holds a false verdict is false."""
    if isinstance(result, tuple | list) and (len(result) == 2 or isinstance(result, tuple)):
        reasons = [item for item in result if isinstance(item, str)]
        leads = isinstance(result, tuple) and result and _is_false(result[0])
        if leads or (len(result) == 2 and reasons and any(map(_is_false, result))):
            return Match(0, shorten(reasons[0], 2000) if reasons else None)
    fields = _fields(result)
    if any(_says_no(str(key), value) for key, value in fields.items()):
        reason = next((fields[key] for key in _REASONS if fields.get(key)), result)
        return Match(0, shorten(str(reason), 2000))
    return Match(bool(result))


def _fields(result: Any) -> Mapping[Any, Any]:
    if isinstance(result, Mapping):
        return result
    if hasattr(type(result), "__bool__"):
        return {}  # Its class has said what counts as true.
    names = getattr(result, "_fields", None) or getattr(result, "__dataclass_fields__", None)
    return {name: getattr(result, name) for name in names} if names else getattr(result, "__dict__", {})


def _says_no(key: str, value: Any) -> bool:
    name = key.lower().replace("_", "").removeprefix("is")
    if name in ("failed", "fail"):
        return value is True
    if name not in _VERDICTS:
        return False
    if isinstance(value, str):
        # A record that the predicate found, such as a tool call, may have a status of "failed".
        return name in ("verdict", "grade", "pass", "passed") and value.lower() in _FAILURES
    is_zero = isinstance(value, Real) and value == 0
    return _is_false(value) or (is_zero and name in ("score", "pass", "passed", "verdict", "ok"))


def _is_false(value: Any) -> bool:
    # NumPy's is called bool or bool_.
    return type(value).__name__ in ("bool", "bool_") and not value
