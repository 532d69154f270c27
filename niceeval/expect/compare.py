"""Says where a value differs from what was expected."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from niceeval.expect.matcher import Match, Matcher, Readings
from niceeval.expect.predicates import ask
from niceeval.expect.text import first_difference, near_miss
from niceeval.model.text import parse_json, show

UNSURE = object()


class Doubt(str):
    """A difference that rests on a value which could not be read, so the two may match after all."""


def same(expected: Any, actual: Any) -> bool:
    """Whether two values are deeply equal, where `True` is not `1`."""
    if isinstance(expected, Mapping) and isinstance(actual, Mapping):
        return expected.keys() == actual.keys() and all(same(expected[key], actual[key]) for key in expected)
    if isinstance(expected, list | tuple) and isinstance(actual, list | tuple):
        return len(expected) == len(actual) and all(map(same, expected, actual))
    return isinstance(expected, bool) == isinstance(actual, bool) and bool(expected == actual)


def differences(expected: Any, actual: Any, path: str = "", *, exact: bool = False) -> list[str]:
    """Describes each place where `actual` differs from `expected`. Empty when they match.

    Unless `exact`, a dict is matched by the keys given, a leaf may be a pattern, matcher or predicate, and
    JSON text may stand for a dict or a list.
    """
    at = f"{path}: " if path else ""
    if not exact and isinstance(expected, Mapping | list | tuple) and isinstance(actual, str):
        try:
            actual = _unquoted(actual)
        except ValueError:
            if actual.lstrip().startswith("{" if isinstance(expected, Mapping) else "["):
                return [Doubt(f"{at}{show(actual, 200)} is not JSON that can be read")]
    if isinstance(expected, Mapping) and isinstance(actual, Mapping):
        return list(_by_key(expected, actual, path, exact))
    if isinstance(expected, list | tuple) and isinstance(actual, list | tuple):
        pairs = enumerate(zip(expected, actual, strict=False))
        if len(expected) == len(actual):
            return [each for i, pair in pairs for each in differences(*pair, f"{path}[{i}]", exact=exact)]
        first = next((i for i, pair in pairs if not same(*pair)), min(len(expected), len(actual)))
        rests = (show(list(each[first:]), 200) for each in (expected, actual))
        since = f"from [{first}] on, " if first else ""
        return [f"{at}{since}expected {next(rests)}, got {next(rests)}"]
    match = Match(same(expected, actual)) if exact else _leaf(expected, actual)
    return [] if match.score else [_mismatch(expected, actual, path, match)]


def payload_differences(expected: Any, actual: Any, path: str = "") -> list[str]:
    """As `differences`, for a call's input or output. That may be JSON text, or MCP content around it."""
    readings = _readings(actual)
    if isinstance(expected, Matcher):
        match = expected.judge(readings)
        return [] if expected.accepts(match) else [_mismatch(expected, actual, path, match)]
    return min(readings.each(lambda reading: differences(expected, reading, path)), key=bool)


def values_at(payload: Any, keys: tuple[str, ...]) -> Iterator[Hashable]:
    """The plain values that `payload_differences` would accept under these keys, or else `UNSURE`.

    Any other plain value differs beyond doubt.
    """
    if payload is None:
        yield UNSURE
    for value in _readings(payload):
        for key in keys:
            if isinstance(value, str):
                with suppress(ValueError):
                    value = _unquoted(value)
            if not isinstance(value, Mapping):
                yield UNSURE
                break
            if key not in value:
                break
            value = value[key]
        else:
            if isinstance(value, str | int | float):
                yield value


def _readings(actual: Any) -> Readings:
    readings = Readings([actual])
    if (text := _mcp_text(actual)) is not None:
        readings.insert(0, text)
    if isinstance(text := readings[0], str):
        with suppress(ValueError):
            readings.insert(0, _unquoted(text))
            if "\\u" in text:
                readings.append(json.dumps(readings[0], ensure_ascii=False))
    return readings


def _mismatch(expected: Any, actual: Any, path: str, match: Match) -> str:
    texts = isinstance(expected, str) and isinstance(actual, str)
    found = f"{path}: " if path else ""
    found += (texts and first_difference(expected, actual)) or (
        f"expected {show(expected, 200)}, got {show(actual, 200)}"
    )
    found += f" ({match.detail})" if match.detail else ""
    return found if match.applies or actual is None else Doubt(found)


def _unquoted(text: str) -> Any:
    """The value of JSON text, which some agents encode twice."""
    value = parse_json(text)
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            return parse_json(value)
    return value


def _mcp_text(value: Any) -> str | None:
    """The text of an MCP result that is one text block."""
    match value:
        case [{"type": "text", "text": str(text)}] | {"content": [{"type": "text", "text": str(text)}]}:
            return text
    return None


def _by_key(expected: Mapping[Any, Any], actual: Mapping[Any, Any], path: str, exact: bool) -> Iterator[str]:
    prefix = f"{path}." if path else ""
    extra = [key for key in actual if key not in expected]
    for key, wanted in expected.items():
        if key in actual:
            yield from differences(wanted, actual[key], f"{prefix}{key}", exact=exact)
        else:
            odd = " ".join(each for each in extra if isinstance(each, str) and not each.isascii())
            alike = odd and near_miss(str(key), odd)
            yield f"{prefix}{key}: expected {show(wanted, 200)}, but it is absent" + (alike and f"; {alike}")
    if exact:
        yield from (f"{prefix}{key}: not expected" for key in extra)


def _leaf(expected: Any, actual: Any) -> Match:
    """Scores 1 or 0."""
    if isinstance(expected, re.Pattern):
        return Match(_has_pattern(expected, actual))
    if isinstance(expected, Matcher):
        match = expected.match(actual)
        return Match(expected.accepts(match), match.detail, match.applies)
    if isinstance(expected, type):
        return Match(isinstance(actual, expected))
    if callable(expected):
        return ask(expected, actual)
    return Match(same(expected, actual))


def _has_pattern(pattern: re.Pattern[str], value: Any) -> bool:
    """Searches text, lists and dicts, or `not_called_tool` would pass whenever a command is a list."""
    if isinstance(value, dict):
        return any(_has_pattern(pattern, item) for item in value.values())
    if isinstance(value, list):
        return any(_has_pattern(pattern, item) for item in value)
    return isinstance(value, str) and pattern.search(value) is not None
