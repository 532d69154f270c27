"""References to the runner's variables, `${NAME}` and `${NAME:-default}`, as tasks write them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from niceeval.model.base import UsageError

_WHOLE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_WITHIN = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


def resolve(values: Mapping[str, str]) -> dict[str, str]:
    """Replaces each value that is one reference and no more. Raises UsageError if its variable is not set."""
    return {
        name: _value(found) if (found := _WHOLE.fullmatch(value)) else value for name, value in values.items()
    }


def expand(text: str) -> str:
    """Replaces every reference in a text. Raises UsageError if a variable is not set."""
    return _WITHIN.sub(_value, text)


def _value(reference: re.Match[str]) -> str:
    value: str | None = os.environ.get(reference[1], reference[2])
    if value is None:
        raise UsageError(f"it needs the variable {reference[1]}, which is not set")
    return value
