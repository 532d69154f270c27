from __future__ import annotations

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Record(BaseModel):
    """Something that is stored: camelCase on disk, and tolerant of fields from later releases."""

    model_config = ConfigDict(
        alias_generator=lambda name: to_camel(name).replace("Usd", "USD"),
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )


class Options(BaseModel):
    """Something that people write, where an unknown field is a mistake."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, arbitrary_types_allowed=True, allow_inf_nan=False, defer_build=True
    )


class UsageError(Exception):
    """A mistake of the user's. Its text says all there is to say, so no traceback is shown."""
