"""Reporters that write a run's summary to a file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from os import PathLike
from pathlib import Path

from pydantic_core import to_json

from niceeval.model.callers import caller
from niceeval.results.reporter import Reporter
from niceeval.results.summary import Summary


class FileReporter(Reporter, ABC):
    def __init__(self, path: str | PathLike[str]) -> None:
        """A relative path starts at the file that names it."""
        self.path = Path(caller()[0]).parent / path

    def on_run_complete(self, summary: Summary) -> None:
        content = self.render(summary)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(content)

    @abstractmethod
    def render(self, summary: Summary) -> bytes: ...


class Json(FileReporter):
    """Writes what `summary.json` holds."""

    def render(self, summary: Summary) -> bytes:
        return to_json(summary, by_alias=True, indent=2, inf_nan_mode="null") + b"\n"


class JUnit(FileReporter):
    """Writes JUnit XML: a suite for each experiment, and a case for each attempt."""

    def render(self, summary: Summary) -> bytes:
        from niceeval.reporters.junit import junit_xml

        return junit_xml(summary)
