"""Remembers what has been read of each run, for as long as its files stay the same."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from niceeval.results import ResultsError, Run, layout
from niceeval.results.files import FolderReader
from niceeval.results.reader import without_evals
from niceeval.results.store import is_running
from niceeval.view.attempt import Attempts
from niceeval.view.documents import RunContent, RunHead
from niceeval.view.marks import mark_of
from niceeval.view.overview import Overview

# Runs stay open up to so many attempts and evals together. The last two always do, for a comparison.
_ROOM = 50_000
_LEAST_SIZE = 1000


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


class _Opened:
    """The large parts of a run."""

    def __init__(self, run: Run) -> None:
        self.attempts = Attempts(run)
        planned = sum(len(each.evals) * each.runs for each in run.info.plan)
        self.size = max(planned + len(run.info.evals), _LEAST_SIZE)

    @cached_property
    def overview(self) -> Overview:
        return Overview(self.attempts.run)


class OpenRuns:
    """The runs that were used last, with their plans and attempts in memory."""

    def __init__(self) -> None:
        self._runs: dict[CachedRun, _Opened] = {}
        self._lock = threading.Lock()

    def get(self, stored: CachedRun, run: Run | None = None, *, keep: bool = True) -> _Opened:
        """Opens the run unless it is open, or is given. Without `keep`, it pushes out no other."""
        opened = self._runs.get(stored) or _Opened(run or Run(stored.folder))
        with self._lock:
            fits = sum(each.size for each in (opened, *self._runs.values())) <= _ROOM
            if keep or fits or len(self._runs) < 2:
                self._runs.pop(stored, None)
                self._runs[stored] = opened
            while len(self._runs) > 2 and sum(each.size for each in self._runs.values()) > _ROOM:
                del self._runs[next(iter(self._runs))]
        return opened

    def close(self, stored: CachedRun) -> None:
        with self._lock:
            self._runs.pop(stored, None)


class CachedRun:
    """A run, of which only what is small stays in memory. Raises ResultsError if it cannot be opened."""

    def __init__(self, folder: Path, open_runs: OpenRuns, earlier: CachedRun | None = None) -> None:
        """If the run has only grown since `earlier`, only its new attempts are read."""
        self.id = folder.name
        self.folder = FolderReader(folder.parent).confined(folder)
        self.change_stamp = change_stamp(folder)
        self._open_runs = open_runs
        now = self.change_stamp
        same = earlier if earlier and earlier.change_stamp.info == now.info else None
        followed = earlier if earlier and earlier.change_stamp.running else None
        run = followed.attempts.run.grown(same_info=bool(same)) if followed else Run(self.folder)
        if earlier:
            open_runs.close(earlier)
        open_runs.get(self, run, keep=now.running)
        info = run.info
        self.info = without_evals(info)
        """Its `run.json`, without the lists of evals."""
        self.marks = [mark_of(info, plan.id, cut_short=False) for plan in info.plan]
        """The mark of each experiment, going by the plan alone."""
        self.listed: frozenset[str] = (
            same.listed if same else _shared(frozenset(each.id for each in info.evals))
        )
        """The ids of the suite's evals."""
        self.planned: dict[str, frozenset[str]] = (
            same.planned if same else {plan.id: _shared(frozenset(plan.evals)) for plan in info.plan}
        )
        self._head: RunHead | None = None

    @property
    def overview(self) -> Overview:
        """The run's figures and cells."""
        overview = self._open_runs.get(self).overview
        self._head = overview.head
        return overview

    def content(self, since: str = "") -> RunContent:
        """The run's document. Given the `version` of an earlier one, it leaves out what is the same."""
        overview, stamp = self.overview, self.change_stamp
        # Under one `run.json`, a run that goes on only gains results.
        plan = "{}.{}-".format(*stamp.info) if stamp.running and stamp.info else None
        known = re.fullmatch(re.escape(plan) + "([0-9]{1,18})", since) if plan else None
        seen = int(known[1]) if known and int(known[1]) <= overview.version else None
        evals = self.attempts.run.info.evals if seen is None else []
        return RunContent.model_construct(
            **dict(overview.head),
            cells=overview.cells if seen is None else overview.cells_since(seen),
            tags={each.id: each.tags for each in evals if each.tags},
            has_cases=self.has_cases,
            version=plan and f"{plan}{overview.version}",
            only_changes=seen is not None,
        )

    @property
    def head(self) -> RunHead:
        """The run's figures, worked out once."""
        self._head = self._head or self._open_runs.get(self, keep=False).overview.head
        return self._head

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
        return self._open_runs.get(self).attempts


@lru_cache(maxsize=64)
def _shared(ids: frozenset[str]) -> frozenset[str]:
    """The one copy of a set of ids, since most runs of a suite have the same."""
    return ids
