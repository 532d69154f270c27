"""Tells a file that someone edited between runs from one that a run wrote itself."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter
from pydantic_core import to_json

from niceeval.model import AttemptResult, Launch, Record, UsageError
from niceeval.model.file_digests import file_digest
from niceeval.project.adapter_sources import SuiteFiles, is_code
from niceeval.project.walking import ignore_patterns
from niceeval.results import layout
from niceeval.results.store import replace_file
from niceeval.runner.plan import Plan

T = TypeVar("T")
Digests = dict[str, str]

# Looking for changes takes at most this share of a run's time.
_SHARE_OF_TIME = 0.01


class _Written(Record):
    """A file that changed while a run went on."""

    digest: str | None = None
    """As the run left it. None if the run was killed, or goes on."""
    created: bool = False
    """A run made it, so it is an output and no source."""


class WatchedFiles:
    """The sources of a plan's launched adapters, and the files that its attempts read."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._root = plan, plan.suite.root
        self._ledger = self._root / layout.RESULTS_DIR / layout.WRITTEN_FILE
        # A file that differs from how a run left it has been edited since.
        self._written = {
            path: entry
            for path, entry in (_read(self._ledger, dict[str, _Written]) or {}).items()
            if entry.digest in (None, file_digest(self._root / path))
        }
        self._outputs = {path for path, entry in self._written.items() if entry.created}
        self.sources = {
            name: {path: digest for path, digest in files.items() if path not in self._outputs}
            for name, files in self._find().items()
        }
        """For each experiment, the digests of its adapter's files as the run begins."""
        self._first = {path: digest for files in self.sources.values() for path, digest in files.items()}
        self._changing = set(self._outputs)
        self._next_look = 0.0

    def changed_since(self, folder: Path, experiment: str) -> list[str]:
        """The adapter's files that differ from when the run in `folder` began."""
        then, now = self._stored(folder).get(experiment, {}), self.sources.get(experiment, {})
        return sorted({path for path, _ in then.items() ^ now.items()})

    def edited_since(self, folder: Path, killed: bool, results: Iterable[AttemptResult]) -> list[str]:
        """The adapters' files, and those that `results` read, that have changed while no run went on."""
        edited = set()
        for name, then in self._stored(folder).items():
            homes = {os.path.dirname(path) for path in then if is_code(path)}
            for path in self.changed_since(folder, name):
                source = is_code(path) and os.path.dirname(path) in homes
                if source or not (path in self._written or (killed and path not in then)):
                    edited.add(path)
                elif path not in then:
                    self._outputs.add(path)
                    self._changing.add(path)
        read = {pair for result in results for pair in (result.inputs or {}).items()}
        edited |= {
            path
            for path, digest in read
            if path not in self._written and file_digest(self._root / path) != digest
        }
        ignored = ignore_patterns(self._root)
        return sorted(path for path in edited if not ignored.match_file(path))

    def begin(self) -> None:
        """Notes that the known outputs may change from now on, in case the run is killed."""
        self._save(final=False)

    def notice(self, result: AttemptResult) -> None:
        """Takes a finished attempt, and now and then looks for files that have changed."""
        known = len(self._changing)
        for path, digest in (result.inputs or {}).items():
            if not self._first.setdefault(path, digest) == digest == file_digest(self._root / path):
                self._changing.add(path)
        if (began := time.monotonic()) >= self._next_look:
            self._look()
            self._next_look = began + (time.monotonic() - began) / _SHARE_OF_TIME
            self._save(final=False)
        elif not known and self._changing:
            self._save(final=False)

    def finish(self) -> list[str]:
        """Notes how the run left the files. Returns the adapters' sources that changed meanwhile."""
        self._look()
        self._save(final=True)
        return sorted((self._changing - self._outputs) & {p for each in self.sources.values() for p in each})

    def _find(self) -> dict[str, Digests]:
        launched = [each for each in self._plan.experiments if isinstance(each.agent, Launch)]
        files = SuiteFiles(self._plan.suite) if launched else None
        return {
            each.info.id: files.of_adapter(
                each.agent, [json.dumps(each.info.flags, ensure_ascii=False, default=str)]
            )
            for each in launched
            if files and isinstance(each.agent, Launch)
        }

    def _look(self) -> None:
        new: set[str] = set()
        with suppress(UsageError):  # The ignore file may be half edited.
            new = {path for files in self._find().values() for path in files}
        new -= {path for files in self.sources.values() for path in files}
        self._outputs |= new
        self._changing |= new
        self._changing |= {path for path, old in self._first.items() if file_digest(self._root / path) != old}

    def _save(self, *, final: bool) -> None:
        before = dict(self._written)
        self._written |= {path: _Written(created=path in self._outputs) for path in self._changing}
        if final:
            for path, entry in self._written.items():
                self._written[path] = _Written(digest=file_digest(self._root / path), created=entry.created)
        if self._written != before:
            # Without the ledger an output passes for an edit, which only prevents reuse.
            with suppress(OSError):
                replace_file(self._ledger, to_json(self._written))

    def _stored(self, folder: Path) -> Mapping[str, Digests]:
        return _read(folder / layout.ADAPTER_SOURCES_FILE, dict[str, Digests]) or {}


def _read(file: Path, kind: type[T]) -> T | None:
    with suppress(OSError, ValueError):
        return TypeAdapter(kind).validate_json(file.read_bytes())
    return None
