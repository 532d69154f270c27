"""Checks JSON Schema's `format`, which validators skip unless they are asked."""

from __future__ import annotations

import re

from jsonschema import Draft202012Validator, FormatChecker

from niceeval.model import UsageError

# OpenAPI's and pydantic's hints on how to store or show a value, which rule out none.
_HINTS = ("float", "double", "password", "binary", "path")
_EMAIL = re.compile(r'(?:[^\s@".]+(?:\.[^\s@".]+)*|"[^\n]*")@(?:[\w-]+(?:\.[\w-]+)*|\[\S+\])')


class Formats(FormatChecker):
    """The formats of JSON Schema 2020-12 and OpenAPI's integers. One that it cannot check is an error."""

    def __init__(self) -> None:
        self.checkers = dict(Draft202012Validator.FORMAT_CHECKER.checkers)
        for name in _HINTS:
            self.checks(name)(lambda _: True)
        # jsonschema's own check asks only for an "@".
        self.checks("email")(lambda value: (_is_email(value) and str(value).isascii()) or not _is_text(value))
        self.checks("idn-email")(lambda value: _is_email(value) or not _is_text(value))
        self.checks("int32")(lambda value: _fits(value, 32))
        self.checks("int64")(lambda value: _fits(value, 64))

    def check(self, instance: object, format: str) -> None:
        """Raises FormatError if the value is not in the format, and UsageError if that cannot be told."""
        if format not in self.checkers and instance is not None:
            raise UsageError(
                f"the JSON Schema's format {format!r} cannot be checked. Use `pattern` in its place or, "
                "if it is a standard format, install jsonschema[format-nongpl]."
            )
        super().check(instance, format)


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_email(value: object) -> bool:
    return isinstance(value, str) and _EMAIL.fullmatch(value) is not None


def _fits(value: object, bits: int) -> bool:
    return not isinstance(value, int | float) or -(1 << bits - 1) <= value < 1 << bits - 1
