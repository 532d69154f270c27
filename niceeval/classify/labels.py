"""A miss's cause, and the file that keeps it."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from niceeval.model import Record
from niceeval.results import ResultsError
from niceeval.results.reader import read_json
from niceeval.results.store import replace_file

FILE = "classification.json"

Category = Literal["model", "infra", "timeout"]


class Classification(Record):
    category: Category
    by: Literal["rule", "model"]
    model: str | None = None
    """The one that gave the label."""
    reason: str


def load(folder: Path) -> Classification | None:
    """A damaged label is no label."""
    try:
        return Classification.model_validate(read_json(folder / FILE))
    except (ResultsError, ValidationError):
        return None


def store(folder: Path, label: Classification) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    replace_file(folder / FILE, label.model_dump_json().encode())
