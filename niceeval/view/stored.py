"""Remembers what has been read of each run, for as long as its files stay the same."""

from __future__ import annotations

import contextlib
from functools import cached_property, lru_cache
from pathlib import Path

from niceeval.results import Run, layout
from niceeval.results.store import is_running
from niceeval.view.attempt import Attempts
from niceeval.view.digest import Digest, digest
from niceeval.view.files import confined

_RUNS_IN_MEMORY = 6


def stamp(folder: Path) -> list[object]:
    """Changes when the run grows, ends, is resumed or is killed."""
    marks: list[object] = [(folder / layout.ATTEMPTS_FILE).is_file() and is_running(folder)]
    for name in (layout.RUN_FILE, layout.ATTEMPTS_FILE):
        with contextlib.suppress(OSError):
            status = (folder / name).stat()
            marks += status.st_mtime_ns, status.st_size
    return marks


class StoredRun:
    """Keeps a run's plan and digest. Its attempts are large, so only those of a few runs are kept."""

    def __init__(self, folder: Path) -> None:
        self.id = folder.name
        self.folder = confined(folder, folder.parent)
        self.stamp = stamp(folder)
        self.info = self.attempts.run.info

    @cached_property
    def digest(self) -> Digest:
        return digest(self.attempts.run)

    @property
    def attempts(self) -> Attempts:
        return _attempts(self)


@lru_cache(maxsize=_RUNS_IN_MEMORY)
def _attempts(stored: StoredRun) -> Attempts:
    return Attempts(Run(stored.folder))
