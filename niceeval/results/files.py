"""Reads and validates the JSON files of a results folder, without following links out of it."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from niceeval.model import Evidence, UsageError
from niceeval.model.events import EVENT_CLASSES
from niceeval.results import layout

T = TypeVar("T")


class ResultsError(UsageError):
    """Raised for stored results that are absent, damaged or from a later release."""


def read_json(path: Path, validate: Callable[[Any], T]) -> T:
    """Returns what `validate` makes of a JSON file. Any failure is a ResultsError that names the file."""
    if not os.path.isfile(path):
        raise ResultsError(f"{path} is missing, or is not a file.")
    try:
        return validate(from_json(path.read_bytes().decode("utf-8-sig"), allow_inf_nan=False))
    except OSError as error:
        raise ResultsError(f"{path} cannot be read: {error.strerror}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = f" at {'.'.join(map(str, first['loc']))}" if first["loc"] else ""
        raise ResultsError(f"{path} is damaged{place}: {first['msg']}.") from None
    except ValueError as error:
        raise ResultsError(f"{path} is damaged: {error}.") from None


@dataclass(frozen=True, slots=True)
class FolderReader:
    """Reads files below `root`, which errors call `name`.

    A file that cannot be read raises ResultsError. If there is a `damage` list, the error is added to it
    instead, and the file counts as absent.
    """

    root: Path
    name: str = "the results folder"
    damage: list[ResultsError] | None = None

    def holds(self, path: Path) -> bool:
        """Whether `path` is below the root once its links are followed."""
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.root))

    def confined(self, path: Path) -> Path:
        """Returns `path`, or raises ResultsError if a link leads it out of the root."""
        if not self.holds(path):
            raise ResultsError(f"{path} is a link that leads out of {self.name}, so it is not read.")
        return path

    def read(self, path: Path, validate: Callable[[Any], T]) -> T | None:
        """Returns what `validate` makes of a JSON file, or None if the file is absent."""
        try:
            return read_json(self.confined(path), validate) if os.path.lexists(path) else None
        except ResultsError as error:
            if self.damage is None:
                raise
            self.damage.append(error)
            return None

    def evidence(self, folder: Path) -> Evidence:
        """Reads the evidence in the folder of an attempt or a try, apart from its artifacts."""
        parts = {field: self.part(folder, field) for field in layout.EVIDENCE_FILES}
        return Evidence(**{field: part for field, part in parts.items() if part is not None})

    def part(self, folder: Path, field: str) -> Any:
        """Reads one field of the evidence in an attempt's or a try's folder. None if its file is absent."""
        return self.read(folder / layout.EVIDENCE_FILES[field], partial(_evidence_part, field))


def relative_message(error: ResultsError, root: Path) -> str:
    """Returns the error's text with paths relative to `root`, so that it can be passed on to others."""
    return str(error).replace(f"{root}/", "")


def _evidence_part(field: str, content: Any) -> Any:
    if field == "events" and isinstance(content, list):
        content = [event for event in content if not _is_from_later_release(event)]
    return _evidence_type(field).validate_python(content)


def _is_from_later_release(event: Any) -> bool:
    return isinstance(event, dict) and str(event.get("type")) not in EVENT_CLASSES


@cache
def _evidence_type(field: str) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(Evidence)[field])
