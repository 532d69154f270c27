"""Says where a value differs from what was expected."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from niceeval.expect.matcher import Matcher, call_predicate
from niceeval.model.text import show


def same(expected: Any, actual: Any) -> bool:
    """Whether two values are deeply equal, where `True` is not `1`."""
    return not differences(expected, actual, exact=True)


def differences(expected: Any, actual: Any, path: str = "", *, exact: bool = False) -> list[str]:
    """Describes each place where `actual` differs from `expected`. Empty when they match.

    Unless `exact`, a dict is matched by the keys given, and a leaf may be a pattern, matcher or predicate.
    """
    if isinstance(expected, Mapping) and isinstance(actual, Mapping):
        found = []
        for key, wanted in expected.items():
            place = f"{path}.{key}" if path else str(key)
            if key in actual:
                found += differences(wanted, actual[key], place, exact=exact)
            else:
                found.append(f"{place}: expected {show(wanted, 200)}, but it is absent")
        extra = [key for key in actual if key not in expected] if exact else []
        return found + [f"{f'{path}.' if path else ''}{key}: not expected" for key in extra]
    if isinstance(expected, list | tuple) and isinstance(actual, list | tuple):
        if len(expected) == len(actual):
            pairs = enumerate(zip(expected, actual, strict=True))
            return [each for i, pair in pairs for each in differences(*pair, f"{path}[{i}]", exact=exact)]
    elif _equal(expected, actual) if exact else _leaf_matches(expected, actual):
        return []
    return [f"{path}{': ' if path else ''}expected {show(expected, 200)}, got {show(actual, 200)}"]


def _equal(expected: Any, actual: Any) -> bool:
    return isinstance(expected, bool) == isinstance(actual, bool) and bool(expected == actual)


def _leaf_matches(expected: Any, actual: Any) -> bool:
    if isinstance(expected, re.Pattern):
        return _has_pattern(expected, actual)
    if isinstance(expected, Matcher):
        return expected.accepts(expected.match(actual))
    if isinstance(expected, type):
        return isinstance(actual, expected)
    if callable(expected):
        return bool(call_predicate(expected, actual))
    return _equal(expected, actual)


def _has_pattern(pattern: re.Pattern[str], value: Any) -> bool:
    """Searches text, lists and dicts, or `not_called_tool` would pass whenever a command is a list."""
    if isinstance(value, dict | list):
        return any(
            _has_pattern(pattern, item) for item in (value.values() if isinstance(value, dict) else value)
        )
    return isinstance(value, str) and pattern.search(value) is not None
