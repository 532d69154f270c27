"""The built-in matchers."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import is_dataclass
from numbers import Real
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_json

from niceeval.expect.compare import differences, same
from niceeval.expect.matcher import Match, Matcher, call_predicate, wrong_kind
from niceeval.expect.output import telling_lines
from niceeval.expect.predicates import ask
from niceeval.expect.text import first_difference, near_miss
from niceeval.model import UsageError
from niceeval.model.text import as_json, shorten, show

# Wide enough for a score that was computed in 32-bit floats, as those of embeddings are.
_ROUNDING = 1e-6


def includes(part: Any) -> Matcher:
    """Matches text that contains `part`, or a collection that has it as an item (a dict, as a key).

    Any other value fails, such as None, or a list of events or calls when `part` is text.

    Args:
        part: Text, in the same letter case; a compiled pattern; or an item. Empty text raises `UsageError`.
    """
    if isinstance(part, str) and not part:
        raise UsageError('includes("") holds for any text. Is a value missing from the case?')

    def match(value: Any) -> Match:
        if isinstance(value, str):
            if not isinstance(part, str | re.Pattern):
                return Match(0, f"text cannot hold a {type(part).__name__}; use str(...)", applies=False)
            if has_text(value, part):
                return Match(1)
            return Match(0, (isinstance(part, str) and near_miss(part, value)) or None)
        if isinstance(value, bytes) and isinstance(part, bytes):
            return Match(part in value)
        if isinstance(value, Collection) and not isinstance(value, bytes):
            return _has_item(value, part)
        return wrong_kind(value, "text or a collection")

    return Matcher(f"includes({show(part, 80)})", match, expected=show(part), finds=True)


def _has_item(items: Collection[Any], part: Any) -> Match:
    if isinstance(part, re.Pattern):
        found = any(isinstance(item, str) and has_text(item, part) for item in items)
    else:
        found = any(same(part, item) for item in items)
    if not found and isinstance(part, str | re.Pattern) and len(items) and all(map(_has_parts, items)):
        kind = type(next(iter(items))).__name__
        why = f"each item is a {kind}, which is never text. Check a field of the items, or use str(...)"
        return Match(0, why, applies=False)
    return Match(found)


def _has_parts(item: Any) -> bool:
    return isinstance(item, Mapping | list | tuple | BaseModel) or is_dataclass(item)


def has_text(text: str, part: str | re.Pattern[str]) -> bool:
    return part in text if isinstance(part, str) else part.search(text) is not None


def excludes(part: Any) -> Matcher:
    """Matches text or a collection that `includes(part)` does not. Any other value, such as None, fails."""
    opposite = ~includes(part)

    def match(value: Any) -> Match:
        found = opposite.match(value)
        return Match(0, f"it includes {show(part, 80)}") if found.applies and not found.score else found

    return Matcher(f"excludes({show(part, 80)})", match, combines=True)


def equals(expected: Any) -> Matcher:
    """Matches a value that is deeply equal to `expected`. `True` is not `1`, but a tuple equals a list."""

    def match(value: Any) -> Match:
        found = differences(expected, value, exact=True)
        nested = isinstance(expected, Mapping | list | tuple)
        if found and isinstance(expected, str) and isinstance(value, str):
            return Match(0, first_difference(expected, value) or None)
        return Match(not found, "; ".join(found[:3]) if found and nested else None)

    finds = isinstance(expected, str) and expected != ""
    return Matcher(f"equals({show(expected, 80)})", match, expected=show(expected), finds=finds)


def matches(pattern: str | re.Pattern[str]) -> Matcher:
    """Matches text in which the regular expression is found anywhere. A value that is not text fails."""
    compiled = re.compile(pattern)
    finds = not compiled.search("")

    def match(value: Any) -> Match:
        return Match(has_text(value, compiled)) if isinstance(value, str) else wrong_kind(value, "text")

    return Matcher(f"matches({show(compiled, 80)})", match, expected=show(compiled), finds=finds)


def conforms(schema: Any) -> Matcher:
    """Matches a value that fits a type or a JSON Schema. Nothing is coerced: "1" is not an int.

    Args:
        schema: A type that pydantic can validate, such as a model or `list[int]`, or a JSON Schema as a dict.
            A remote `$ref` is never fetched. `format` is checked.

    Raises:
        UsageError: The JSON Schema is not valid, has a misspelt keyword, or has keys but no keyword that
            checks anything. The check raises it for a `format` that it does not know.
    """
    problems = _schema_problems(schema) if isinstance(schema, Mapping) else _type_problems(schema)

    def match(value: Any) -> Match:
        found = problems(value)
        return Match(not found, shorten("; ".join(found[:3]), 500) or None)

    return Matcher(f"conforms({show(schema, 80)})", match)


def _schema_problems(schema: Mapping[str, Any]) -> Callable[[Any], list[str]]:
    import jsonschema
    from referencing import Registry

    from niceeval.expect.formats import Formats
    from niceeval.expect.keywords import refuse_misspelt

    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        kind.check_schema(dict(schema))
    except jsonschema.SchemaError as error:
        raise UsageError(f"the JSON Schema is not valid: {error.message}") from None
    if schema and not any(key in kind.VALIDATORS for key in schema):
        raise UsageError(f"{show(schema, 80)} has no JSON Schema keyword, so anything would conform.")
    refuse_misspelt(schema, kind)
    # An empty registry keeps a `$ref` from being fetched.
    validator = kind(schema, registry=Registry(), format_checker=Formats())
    return lambda value: [f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)]


def _type_problems(kind: Any) -> Callable[[Any], list[str]]:
    adapter = TypeAdapter(kind)

    def problems(value: Any) -> list[str]:
        try:
            if _is_json(value):
                # JSON mode lets a string stand for a date and an object for a model, as they must on a wire.
                adapter.validate_json(to_json(value), strict=True)
            else:
                adapter.validate_python(value, strict=True)
        except ValidationError as error:
            return [f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in error.errors()]
        return []

    return problems


def _is_json(value: Any) -> bool:
    try:
        return bool(as_json(value) == value)
    except ValueError:
        return False


def similarity(text: str, threshold: float = 0.6) -> Matcher:
    """Scores text by how close it is to `text`: 1 minus the edit distance over the longer length.

    Args:
        text: The expected text. Letter case counts. A value that is not text fails.
        threshold: The lowest passing score, from 0 to 1.
    """
    from rapidfuzz.distance import Levenshtein

    def match(value: Any) -> Match:
        if not isinstance(value, str):
            return wrong_kind(value, "text")
        score = Levenshtein.normalized_similarity(text, value)
        # Rounded down, so that a miss never reads as its threshold.
        return Match(score, f"the similarity is {math.floor(score * 100 + 1e-9) / 100:.2f}")

    least = check_share(threshold, "a threshold")
    return Matcher(f"similarity({show(text, 80)})", match, least, show(text), finds=bool(text))


def satisfies(predicate: Callable[[Any], object], label: str | None = None) -> Matcher:
    """Matches a value for which a function of your own returns true.

    Args:
        predicate: A plain function of the value. If it is async, or returns an iterator or a matcher, the
            check raises `UsageError`, since those always count as true. It may return `(False, reason)`, or
            a dict or object with a false verdict such as `{"pass": False, "reason": ...}`, which fails.
        label: The name to show in reports. By default, the function's.
    """
    return Matcher(f"satisfies({label or show(predicate)})", lambda value: ask(predicate, value))


def make_assertion(name: str, score: Callable[[Any], float], threshold: float = 1.0) -> Matcher:
    """Makes a matcher from a scoring function of your own.

    Args:
        name: The name to show in reports.
        score: A plain function of the value, which returns a bool or a number from 0 to 1. Anything else
            makes the check raise `UsageError`.
        threshold: The lowest passing score, from 0 to 1.
    """

    def match(value: Any) -> Match:
        return Match(check_share(call_predicate(score, value), f"the score of {name}"))

    return Matcher(name, match, check_share(threshold, "a threshold"))


def check_share(value: object, what: str) -> float:
    """Returns a number from 0 to 1 as a float. For anything else, raises `UsageError` about `what`."""
    if not isinstance(value, Real) or not -_ROUNDING <= float(value) <= 1 + _ROUNDING:
        raise UsageError(f"{what} must be from 0 to 1, not {value!r}.")
    return min(max(0.0, float(value)), 1.0)


def _exited_with_zero(result: Any) -> Match:
    code = getattr(result, "exit_code", None)
    if code is None:
        return wrong_kind(result, "a command's result")
    if code == 0:
        return Match(1)
    output = "\n".join(str(stream).rstrip() for stream in (result.stdout, result.stderr))
    return Match(0, "\n".join([f"exit code {code}", *telling_lines(output)]))


def _is(wanted: bool) -> Callable[[Any], Match]:
    return lambda value: Match(value is wanted) if isinstance(value, bool) else wrong_kind(value, "a bool")


is_defined = Matcher("is_defined", lambda value: Match(value is not None))
"""Matches any value but None, including 0 and ""."""
is_true = Matcher("is_true", _is(True))
"""Matches `True` itself. Other truthy values, such as 1, fail."""
is_false = Matcher("is_false", _is(False))
"""Matches `False` itself. Other falsy values, such as None, fail."""
command_succeeded = Matcher("command_succeeded", _exited_with_zero)
"""Matches a command's result with exit code 0. A failure shows the output's error lines and its end."""
