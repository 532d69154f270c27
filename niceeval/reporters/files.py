"""Reporters that write a run's summary to a file."""

from __future__ import annotations

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import chain
from os import PathLike
from pathlib import Path
from tempfile import SpooledTemporaryFile

from niceeval.model.callers import caller
from niceeval.results.pieces import indented_summary_json
from niceeval.results.reporter import Reporter
from niceeval.results.summary import Summary

_IN_MEMORY = 8 << 20


class FileReporter(Reporter, ABC):
    """A reporter that writes one file when the run ends, replacing any that is there."""

    def __init__(self, path: str | PathLike[str]) -> None:
        """Sets `path`, the file to write. A relative one starts at the folder of the file that names it."""
        self.path = Path(caller()[0]).parent / path

    def on_run_complete(self, summary: Summary) -> None:
        """Writes the file, and creates its folder if needed."""
        # It is made whole first, so that an error leaves an earlier file as it was.
        with SpooledTemporaryFile(_IN_MEMORY) as content:
            for piece in self._pieces(summary):
                content.write(piece)
            content.seek(0)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("wb") as file:
                shutil.copyfileobj(content, file)

    def _pieces(self, summary: Summary) -> Iterable[bytes]:
        in_pieces = _IN_PIECES.get(type(self).render)
        return in_pieces(summary) if in_pieces else [self.render(summary)]

    @abstractmethod
    def render(self, summary: Summary) -> bytes:
        """Returns the file's content for `summary`."""


class Json(FileReporter):
    """A reporter that writes the run's summary to `path`, in the format of `summary.json`."""

    def render(self, summary: Summary) -> bytes:
        """Returns `summary` as indented JSON."""
        return b"".join(_json(summary))


class JUnit(FileReporter):
    """A reporter that writes JUnit XML to `path`: a suite for each experiment, a case for each attempt."""

    def render(self, summary: Summary) -> bytes:
        """Returns `summary` as JUnit XML. An attempt that errored or never started is an error."""
        return b"".join(_junit(summary))


def _json(summary: Summary) -> Iterable[bytes]:
    return chain(indented_summary_json(summary), [b"\n"])


def _junit(summary: Summary) -> Iterable[bytes]:
    from niceeval.reporters.junit import junit_pieces

    return junit_pieces(summary)


# By method, so that a subclass with a `render` of its own is asked for the whole.
_IN_PIECES: dict[object, Callable[[Summary], Iterable[bytes]]] = {Json.render: _json, JUnit.render: _junit}
