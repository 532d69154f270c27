"""Remembers what has been read of each run, for as long as its files stay the same."""

from __future__ import annotations

import contextlib
import os
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from niceeval.results import ResultsError, Run, layout
from niceeval.results.files import FolderReader
from niceeval.results.store import is_running
from niceeval.view.attempt import Attempts
from niceeval.view.overview import Overview, overview_of

_RUNS_IN_MEMORY = 6


class Stamp(NamedTuple):
    """A value that changes when a run grows, ends, is resumed or is killed."""

    running: bool
    info: tuple[int, int] | None
    attempts: tuple[int, int] | None


def change_stamp(folder: Path) -> Stamp:
    """Returns the stamp of the run in `folder`."""
    running = os.path.isfile(folder / layout.ATTEMPTS_FILE) and is_running(folder)
    return Stamp(running, _file_stamp(folder / layout.RUN_FILE), _file_stamp(folder / layout.ATTEMPTS_FILE))


def _file_stamp(path: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size
    return None


class CachedRun:
    """A run whose plan and overview stay in memory. Raises ResultsError if it cannot be opened."""

    def __init__(self, folder: Path, earlier: CachedRun | None = None) -> None:
        """If the run has only grown since `earlier`, only its new attempts are read."""
        self.id = folder.name
        self.folder = FolderReader(folder.parent).confined(folder)
        self.change_stamp = change_stamp(folder)
        before, now = earlier and earlier.change_stamp, self.change_stamp
        grew = before and before.running and now.running and before.info == now.info
        self._grown = [earlier.attempts.run.grown()] if earlier and grew else []
        self.info = self.attempts.run.info

    def open(self) -> Run:
        return self._grown.pop() if self._grown else Run(self.folder)

    @cached_property
    def overview(self) -> Overview:
        """The run's figures and cells, worked out once."""
        return overview_of(self.attempts.run)

    @cached_property
    def sources(self) -> dict[str, str]:
        """The text of the run's eval files, by path. Empty if they cannot be read."""
        with contextlib.suppress(ResultsError):
            return self.attempts.run.sources
        return {}

    @property
    def has_cases(self) -> bool:
        """Whether the run stored the case of any eval."""
        return os.path.isfile(self.folder / layout.CASES_FILE)

    @property
    def attempts(self) -> Attempts:
        """The run's attempts. They are large, so only those of the last few runs stay in memory."""
        return _attempts(self)


@lru_cache(maxsize=_RUNS_IN_MEMORY)
def _attempts(stored: CachedRun) -> Attempts:
    return Attempts(stored.open())
