"""Remembers what has been read of each run, for as long as its files stay the same."""

from __future__ import annotations

import contextlib
import os
from functools import cached_property, lru_cache
from pathlib import Path

from niceeval.results import ResultsError, Run, layout
from niceeval.results.files import FolderReader
from niceeval.results.store import is_running
from niceeval.view.attempt import Attempts
from niceeval.view.overview import Overview, overview_of

_RUNS_IN_MEMORY = 6


def change_stamp(folder: Path) -> list[object]:
    """Returns a value that changes when the run in `folder` grows, ends, is resumed or is killed."""
    marks: list[object] = [(folder / layout.ATTEMPTS_FILE).is_file() and is_running(folder)]
    for name in (layout.RUN_FILE, layout.ATTEMPTS_FILE):
        with contextlib.suppress(OSError):
            status = (folder / name).stat()
            marks += status.st_mtime_ns, status.st_size
    return marks


class CachedRun:
    """A run whose plan and overview stay in memory. Raises ResultsError if it cannot be opened."""

    def __init__(self, folder: Path) -> None:
        self.id = folder.name
        self.folder = FolderReader(folder.parent).confined(folder)
        self.change_stamp = change_stamp(folder)
        self.info = self.attempts.run.info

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
    return Attempts(Run(stored.folder))
