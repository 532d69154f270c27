"""The base classes of stored records and of options, and the error for a user's mistake."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import to_json

stored_json = partial(to_json, by_alias=True, inf_nan_mode="null")
"""Encodes records as they are on disk: strict JSON with camelCase keys."""


class Record(BaseModel):
    """The base of stored records: camelCase on disk, and tolerant of fields from later releases."""

    model_config = ConfigDict(
        alias_generator=lambda name: to_camel(name).replace("Usd", "USD"),
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )


class Options(BaseModel):
    """The base of options that people write. They are frozen, and an unknown field is a mistake."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, arbitrary_types_allowed=True, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, given: Any) -> Any:
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                raise UsageError(f"there is no option {name!r}. {hint(name, cls.model_fields)}")
        return given


def hint(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the choice closest to a misspelt name, or else lists the choices."""
    names = list(choices)
    if close := get_close_matches(wrong, names, n=1):
        return f"Did you mean {close[0]!r}?"
    more = ", …" if len(names) > 16 else "."
    return f"There are: {', '.join(names[:16])}{more}" if names else "There are none."


class UsageError(Exception):
    """A mistake of the user's. Its text says all there is to say, so no traceback is shown."""
