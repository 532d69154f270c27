"""The list of tries that a run has begun, which shows what a kill or a full disk made it lose.

A line is `[experiment, eval, attempt, tries]`, and the last for an attempt counts. A run that stored all
its attempts has no such file.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from niceeval.model import AttemptResult
from niceeval.results import layout

Key = tuple[str, str, int]


def read_journal(folder: Path) -> dict[Key, int]:
    """How many tries each attempt has begun. A torn line is left out, since its try never began."""
    begun: dict[Key, int] = {}
    if os.path.isfile(path := folder / layout.JOURNAL_FILE):
        entry = TypeAdapter(tuple[str, str, int, int])
        with suppress(OSError), path.open("rb") as lines:
            for line in lines:
                with suppress(ValueError):
                    experiment, name, attempt, tries = entry.validate_json(line)
                    begun[experiment, name, attempt] = tries
    return begun


def tries_of(result: AttemptResult | None) -> int:
    """How many tries a result holds the spend of."""
    return len(result.retried) + 1 if result else 0


def lost_attempts(begun: Mapping[Key, int], results: Iterable[AttemptResult]) -> list[Key]:
    """The attempts that began a try whose spend is in none of the results."""
    stored = {result.key: tries_of(result) for result in results} if begun else {}
    return [key for key, tries in begun.items() if tries > stored.get(key, 0)]


def is_settled(result: AttemptResult | None) -> bool:
    """Whether `--resume` leaves an attempt alone."""
    return result is not None and result.error_kind != "interrupted" and not result.retry_due
