"""Reads an attempt's folder file by file, so that a damaged one costs only its own part of the page."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from os.path import lexists
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from pydantic import TypeAdapter, ValidationError

from niceeval.model import Evidence, Record, Span
from niceeval.model.events import EVENT_CLASSES
from niceeval.results import ResultsError, layout
from niceeval.results.reader import damaged, read_json
from niceeval.view.conversation import as_text, conversation
from niceeval.view.files import confined, explain

CLASSIFICATION_FILE = "classification.json"

T = TypeVar("T")


class Classification(Record):
    category: str
    by: str
    model: str | None = None
    reason: str = ""


class AttemptFolder:
    def __init__(self, path: Path, results: Path) -> None:
        self._path = path
        self._results = results
        self._notices: list[str] = []

    def classification(self) -> dict[str, Any] | None:
        found = self._read(CLASSIFICATION_FILE, Classification.model_validate)
        return found.model_dump() if found else None

    def evidence(self) -> dict[str, Any]:
        files = layout.EVIDENCE_FILES.items()
        parts = {field: self._read(name, partial(_part, field)) for field, name in files}
        evidence = Evidence(**{field: part for field, part in parts.items() if part is not None})
        return {
            "notices": self._notices,
            "conversation": conversation(evidence),
            "judges": [call.model_dump(mode="json") for call in evidence.judge_calls],
            "diff": [asdict(change) for change in evidence.diff],
            "trace": [_span(span) for span in evidence.trace],
            "logs": [line.model_dump(mode="json") for line in evidence.logs],
            "behaviour": as_text(evidence.o11y),
            "manifest": as_text(evidence.manifest),
        }

    def _read(self, name: str, validate: Callable[[Any], T]) -> T | None:
        path = self._path / name
        try:
            return validate(read_json(confined(path, self._results))) if lexists(path) else None
        except ValidationError as error:
            self._notices.append(explain(damaged(path, error), self._results))
        except ResultsError as error:
            self._notices.append(explain(error, self._results))
        return None


def _part(field: str, content: Any) -> Any:
    if field == "events" and isinstance(content, list):
        content = [
            each for each in content if not isinstance(each, dict) or str(each.get("type")) in EVENT_CLASSES
        ]
    return _type_of(field).validate_python(content)


def _span(span: Span) -> dict[str, Any]:
    attributes = [[key, as_text(value)] for key, value in span.attributes.items()]
    return span.model_dump(mode="json", exclude={"attributes"}) | {"attributes": attributes}


@cache
def _type_of(field: str) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(Evidence)[field])
