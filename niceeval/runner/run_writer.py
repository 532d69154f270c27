"""A run's record while it goes on: first the disk, then whoever listens."""

from __future__ import annotations

import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from niceeval.model import AttemptResult, Identity, RunInfo
from niceeval.model.events import now
from niceeval.model.runs import GitState
from niceeval.model.text import shorten
from niceeval.project import Suite
from niceeval.project.edits import eval_digests
from niceeval.project.walking import IGNORE_FILE
from niceeval.results import Run, Summary, layout
from niceeval.results.cases import storable
from niceeval.results.flights import Flight, FlightFiles, Header, read_flight
from niceeval.results.journal import lost_attempts, read_journal, tries_of
from niceeval.results.kept import KeptResults
from niceeval.results.lost import awaiting_retry, lost_try, unstored_flight, with_earlier_spend
from niceeval.results.pieces import PackedEvals, cases_json, pack_cases, run_json, summary_json
from niceeval.results.redact import redact
from niceeval.results.secrets import Secrets
from niceeval.results.store import RunStore
from niceeval.runner.plan import Key
from niceeval.runner.watched_files import WatchedFiles
from niceeval.version import __version__

MAX_WARNINGS = 100


class StoreError(OSError):
    """A run could not begin, since its results would not be stored."""


class Listener(Protocol):
    """Hears of a run's progress. Each call must return at once."""

    def run_started(self, info: RunInfo, earlier: list[AttemptResult]) -> None: ...
    def attempt_started(self, key: Key) -> None: ...
    def attempt_stopped(self, key: Key) -> None: ...
    def attempt_completed(self, result: AttemptResult) -> None: ...
    def note(self, text: str) -> None: ...


class RunWriter:
    """Stores a run as it goes, and tells the listener of each result once that is on disk."""

    def __init__(
        self,
        store: RunStore,
        info: RunInfo,
        secrets: Secrets,
        listener: Listener,
        earlier: list[AttemptResult],
        suite: Suite,
    ) -> None:
        self.info = info
        self.listener = listener
        self.results = KeptResults(store.folder / layout.ATTEMPTS_FILE, earlier)
        self.broken = False
        """Something could not be stored, so nothing more should be paid for."""
        self.folder = store.folder
        self._store = store
        self._flights = FlightFiles(store.folder)
        self.secrets = secrets
        self._resumed = info.duration_ms is not None
        self._began = time.monotonic() - (info.duration_ms or 0) / 1000
        planned = {name for each in info.plan for name in each.evals}
        self._eval_digests = eval_digests(suite, planned & suite.evals.keys())
        self._begun: dict[Key, int] = {}  # Tries, where a result does not tell them yet.
        self._files: WatchedFiles | None = None
        self._cases: list[bytes] = []
        self._sources: dict[str, str] = {}
        self._unstored: list[Callable[[], None]] = []
        info.completed_at, info.duration_ms, info.interrupted, info.problems = None, None, False, []
        self._store_info()
        listener.run_started(info.model_copy(), earlier)

    @classmethod
    def create(cls, suite: Suite, secrets: Secrets, listener: Listener, **fields: Any) -> RunWriter:
        """Starts a new run, with `fields` in its RunInfo."""
        evals = PackedEvals((item.info() for item in suite.evals.values()), secrets)
        folder = suite.root / layout.RESULTS_DIR
        try:
            store = RunStore.create(folder)
            facts = {"version": __version__, "suite": suite.name, "git": _git_state(suite.root)}
            info = redact(RunInfo(id=store.folder.name, started_at=now(), **facts, **fields), secrets)
            info = info.model_copy(update={"evals": evals})
            writer = cls(store, info, secrets, listener, [], suite)
            writer._sources = suite.sources
            items = {name: suite.evals[name] for each in fields["plan"] for name in each.evals}.values()
            writer._cases = pack_cases(
                (item.id, storable(item.arguments[0])) for item in items if item.arguments
            )
            writer._store_sources()
            return writer
        except OSError as error:
            raise StoreError(
                f"Results cannot be stored in {folder}: {error.strerror}. Nothing ran."
            ) from None

    @classmethod
    def reopen(cls, suite: Suite, run: Run, secrets: Secrets, listener: Listener) -> RunWriter:
        try:
            store = RunStore(run.folder)
            # Read again under the lock, in case another process has added to it.
            stored = Run(run.folder)
            known = {result.key: result for result in stored.attempts}
            added = {result.key: result for result in _between_tries(stored)}
            known |= added
            begun = dict.fromkeys(run.lost, 1) | read_journal(run.folder)
            for key in lost_attempts(begun, known.values()):
                added[key] = _recover(run, store, key, known.get(key))
            for result in added.values():
                store.append(result)
            FlightFiles(run.folder).drop_all()
            earlier = list((known | added).values())
            for plan in run.info.plan:
                plan.lost, plan.lost_spend = 0, None
            (run.folder / layout.SUMMARY_FILE).unlink(missing_ok=True)
            run.info.duration_ms = run.info.duration_ms or _time_worked(earlier)
            return cls(store, run.info, secrets, listener, earlier, suite)
        except OSError as error:
            raise StoreError(f"Results cannot be stored in {run.folder}: {error.strerror}.") from None

    def watch(self, files: WatchedFiles) -> None:
        """Stores what the adapters are made of, and from now on looks for files that the run changes."""
        self._files = files
        if not self._resumed and any(files.sources.values()):
            self._write(partial(self._store.write, layout.ADAPTER_SOURCES_FILE, files.sources))
        files.begin()

    def begin_try(self, key: Key) -> bool:
        """Notes a try before it spends anything. If that fails, the try must not begin."""
        tries = self._tries(key) + 1
        if noted := self._try(partial(self._store.note_tries, key, tries)):
            self._begun[key] = tries
        return noted

    def cancel_try(self, key: Key) -> None:
        """Takes back a try that the adapter refused, which spent nothing."""
        self._begun[key] -= 1
        self._flights.drop(key)
        self._try(partial(self._store.note_tries, key, self._begun[key]))

    def store_progress(self, key: Key, lines: bytes, anew: bool) -> None:
        """Adds masked lines to the record of a try in flight or, if `anew`, replaces it."""
        self._flights.add(Header(key=key, tries=self._tries(key)), lines, anew=anew)

    def flight(self, key: Key) -> Flight | None:
        """What the record holds of the attempt's latest try."""
        flight = read_flight(self.folder, key)
        return flight if flight and flight.tries == self._tries(key) else None

    def identify(self, experiment: str, identity: Identity) -> None:
        self.info.adapters = self.info.adapters | {experiment: redact(identity, self.secrets)}
        self._write(self._store_info)

    def store_evidence(
        self, result: AttemptResult, files: Mapping[str, bytes], alone: AttemptResult | None = None
    ) -> None:
        """Stores a try's evidence. That of the try before it moves into `try<n>/`.

        `alone` is the result without what earlier tries spent.
        """
        before = self.results.get(result.key)
        if before and not before.retry_due and len(result.retried) == len(before.retried) + 1:
            # `--resume` repeats it, and the new line will hide the old one.
            kept = {layout.TRY_FILE: before.model_dump_json().encode()}
            self._write(partial(self._store.write_files, result.artifacts_dir, kept))
        if result.retried and alone:
            files = {**files, layout.OWN_TRY_FILE: alone.model_dump_json().encode()}
        if result.retried or self._resumed:
            self._write(partial(self._store.set_aside, result.artifacts_dir, len(result.retried) or 1))
        if result.retry_due:
            # It gets no line yet, and what it spent must outlive a kill.
            files = {**files, layout.TRY_FILE: result.model_dump_json().encode()}
        self._write(partial(self._store.write_files, result.artifacts_dir, files))
        if result.retry_due:
            self._write(partial(self._flights.drop, result.key))

    def adopt(self, result: AttemptResult, source: Run) -> None:
        """Takes over an attempt of another run, evidence and all, so that the other may be deleted."""
        self._write(partial(self._store.copy, source.folder_of(result), result.artifacts_dir))
        self.record(result.model_copy(update={"reused_from": result.reused_from or source.id}))

    def adopt_tries(self, result: AttemptResult, source: Run) -> None:
        """Takes over the earlier tries of another run's attempt."""
        for name in (f"try{number}" for number in range(1, len(result.retried) + 1)):
            self._write(
                partial(self._store.copy, source.folder_of(result) / name, f"{result.artifacts_dir}/{name}")
            )

    def record(self, result: AttemptResult) -> None:
        def append() -> None:
            start = self._store.size
            self._store.append(result)
            self.results.stored(result, start, self._store.size)
            self._flights.drop(result.key)
            self.listener.attempt_completed(result)

        result.eval_digest = self._eval_digests.get(result.id)
        result.compact()
        self.results.add(result)
        if self._begun.get(result.key) == tries_of(result):
            del self._begun[result.key]
        self._write(append)
        if self._files and not result.reused_from:
            self._files.notice(result)

    def store_file(self, name: str, content: Summary) -> None:
        self._write(partial(self._store.write, name, content))

    def store_logs(self, logs: Mapping[str, str]) -> None:
        files = {name: text.encode(errors="replace") for name, text in logs.items()}
        if files and self._resumed:
            self._write(partial(self._store.set_aside, layout.ADAPTER_LOGS_DIR))
        self._write(partial(self._store.write_files, layout.ADAPTER_LOGS_DIR, files))

    def problem(self, text: str) -> None:
        """Records a reason why the run has no full verdict."""
        if (text := self.secrets.clean(text)) not in self.info.problems:
            self.info.problems = [*self.info.problems, text]

    def warn(self, text: str) -> None:
        warnings = self.info.warnings
        if (text := self.secrets.clean(text)) not in warnings and len(warnings) < MAX_WARNINGS:
            self.info.warnings = [*warnings, text]

    def note(self, text: str) -> None:
        self.listener.note(self.secrets.clean(text))

    def finish(self) -> Summary:
        """Closes the run, trying once more what could not be stored. The summary covers that either way."""
        info = self.info
        info.completed_at, info.duration_ms = now(), round((time.monotonic() - self._began) * 1000)
        unstored, self._unstored = self._unstored, []
        for write in unstored:
            self._write(write)
        ended = (self.results[key] for key in self._begun if key in self.results)
        lost = Counter(key[0] for key in lost_attempts(self._begun, ended))
        for plan in info.plan:
            plan.lost += lost[plan.id]
        if not lost and not self._unstored:
            self._try(self._store.drop_journal)
            self._flights.drop_all()
        if self._files and (changed := self._files.finish()):
            self.warn(
                f"Files of an adapter changed during the run: {shorten(', '.join(changed), 300)}. "
                f"If the adapter writes them itself, name them in {IGNORE_FILE}, so that --cached can work."
            )
        problems = info.problems
        # Adapters have named their secrets by now.
        self._store_sources()
        self._eval_digests.clear()  # The summary needs the room.
        summary = self.results.summary(info)
        self._try(self._store_info)
        self._try(partial(self._store.write_pieces, layout.SUMMARY_FILE, summary_json(summary)))
        self._store.close()
        return summary if info.problems is problems else self.results.summary(info)

    def _tries(self, key: Key) -> int:
        return self._begun[key] if key in self._begun else tries_of(self.results.get(key))

    def _store_info(self) -> None:
        self._store.write_pieces(layout.RUN_FILE, run_json(self.info))

    def _store_sources(self) -> None:
        if masked := {name: self.secrets.mask(text) for name, text in self._sources.items()}:
            self._try(partial(self._store.write, layout.SOURCES_FILE, masked))
        if self._cases:
            self._try(
                partial(self._store.write_pieces, layout.CASES_FILE, cases_json(self._cases, self.secrets))
            )

    def _write(self, write: Callable[[], None]) -> None:
        # Writes keep their order, so that no attempt is listed before its evidence is there.
        if self._unstored or not self._try(write):
            self._unstored.append(write)

    def _try(self, write: Callable[[], None]) -> bool:
        try:
            write()
        except OSError as error:
            self.broken = True
            self.problem(
                f"Results could not be stored in {self._store.folder}: {error.strerror or error}. "
                "Fix that, then finish the run with `niceeval exp --resume`."
            )
            return False
        return True


def _between_tries(run: Run) -> Iterator[AttemptResult]:
    for experiment in run.summary.experiments:
        for name, attempt in experiment.unstarted_attempts:
            if result := awaiting_retry(run.folder, (experiment.id, name, attempt)):
                yield result


def _recover(run: Run, store: RunStore, key: Key, earlier: AttemptResult | None) -> AttemptResult:
    """Stands for a try that was never stored, with what its record kept. Its totals are lower bounds."""
    if not (flight := unstored_flight(run.folder, key, earlier)):
        model = next((plan.model for plan in run.info.plan if plan.id == key[0]), None)
        return with_earlier_spend(earlier, lost_try(key, model=model, agent=earlier and earlier.agent))
    folder = layout.attempt_dir(*key)
    store.set_aside(folder, tries_of(earlier) or 1)
    store.write_files(
        folder, flight.files() | {layout.OWN_TRY_FILE: flight.result.model_dump_json().encode()}
    )
    return with_earlier_spend(earlier, flight.result)


def _time_worked(attempts: list[AttemptResult]) -> int:
    """The milliseconds that attempts cover, which stand in for the duration of a run that was killed."""
    spans = sorted(
        (each.started_at.timestamp() * 1000, each.duration_ms) for each in attempts if each.started_at
    )
    worked = reached = 0.0
    for start, length in spans:
        worked += max(0, start + length - max(start, reached))
        reached = max(reached, start + length)
    return round(worked)


def _git_state(root: Path) -> GitState | None:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--no-ahead-behind"]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    lines = done.stdout.decode(errors="replace").splitlines()
    commit = lines[0].removeprefix("# branch.oid ") if lines else ""
    dirty = any(not line.startswith("#") for line in lines)
    return GitState(commit=commit, dirty=dirty) if commit.isalnum() else None
