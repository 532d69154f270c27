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
    """A reporter that writes one file when the run ends, replacing any that is there."""

    def __init__(self, path: str | PathLike[str]) -> None:
        """Sets `path`, the file to write. A relative one starts at the folder of the file that names it."""
        self.path = Path(caller()[0]).parent / path

    def on_run_complete(self, summary: Summary) -> None:
        """Writes the file, and creates its folder if needed."""
        content = self.render(summary)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(content)

    @abstractmethod
    def render(self, summary: Summary) -> bytes:
        """Returns the file's content for `summary`."""


class Json(FileReporter):
    """A reporter that writes the run's summary to `path`, in the format of `summary.json`."""

    def render(self, summary: Summary) -> bytes:
        """Returns `summary` as indented JSON."""
        return to_json(summary, by_alias=True, indent=2, inf_nan_mode="null") + b"\n"


class JUnit(FileReporter):
    """A reporter that writes JUnit XML to `path`: a suite for each experiment, a case for each attempt."""

    def render(self, summary: Summary) -> bytes:
        """Returns `summary` as JUnit XML. An attempt that errored or never started is an error."""
        from niceeval.reporters.junit import junit_xml

        return junit_xml(summary)
