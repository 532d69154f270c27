"""Opens stored runs, killed and damaged ones included."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from niceeval.model import AttemptResult, Evidence, ExperimentInfo, RunInfo
from niceeval.model.outcomes import compact
from niceeval.model.runs import FORMAT, FORMAT_VERSION
from niceeval.model.text import count
from niceeval.results import layout, rows
from niceeval.results.attempt_lines import AttemptLines
from niceeval.results.batches import Batches
from niceeval.results.files import FolderReader, read_json
from niceeval.results.files import ResultsError as ResultsError
from niceeval.results.journal import Key, lost_attempts, read_journal
from niceeval.results.lost import plan_with_lost
from niceeval.results.outline import read_without_evals
from niceeval.results.store import is_running
from niceeval.results.summary import ExperimentSummary, Summary, summarize, summarize_batches
from niceeval.results.validate import flaw_in_run, flaw_in_summary

Versioned = TypeVar("Versioned", RunInfo, Summary)


def _read_versioned(path: Path, kind: type[Versioned]) -> Versioned:
    """Reads a run or summary file, if this release knows its format."""

    def validate(content: Any) -> Versioned:
        version = content.get("formatVersion") if isinstance(content, dict) else None
        if type(version) is not int or version < 1 or content.get("format") != FORMAT:
            raise ResultsError(f"{path} does not hold niceeval results.")
        if version > FORMAT_VERSION:
            raise ResultsError(
                f"{path} has formatVersion {version}, and this niceeval reads up to {FORMAT_VERSION}. "
                "Upgrade niceeval to open it."
            )
        return kind.model_validate(content)

    return read_json(path, validate)


def read_summary(path: str | os.PathLike[str]) -> Summary:
    """Reads a run's `summary.json`, or the file that `--json` wrote, from `path`.

    Raises ResultsError if the file is missing, damaged or from a later release.
    """
    path = Path(path)
    summary = _read_versioned(path, Summary)
    if flaw := flaw_in_summary(summary):
        raise ResultsError(f"{path} is damaged, or is not a summary: {flaw}.")
    summary.experiments = summary.experiments or _experiments_of(summary, path)
    return summary


def _experiments_of(summary: Summary, path: Path) -> list[ExperimentSummary]:
    """Works out the experiments of a summary that holds only its results."""
    grouped: dict[str, list[AttemptResult]] = {}
    for result in summary.results:
        grouped.setdefault(result.experiment, []).append(result)
    plan = [
        ExperimentInfo(id=name, runs=max(each.attempt for each in own), evals=[*{each.id: 0 for each in own}])
        for name, own in grouped.items()
    ]
    info = RunInfo(id=summary.run_id, started_at=summary.started_at, plan=plan)
    return summarize(_checked(info, path), summary.results).experiments


def _checked(info: RunInfo, path: Path) -> RunInfo:
    if flaw := flaw_in_run(info):
        raise ResultsError(f"{path} is damaged: {flaw}.")
    return info


def without_evals(info: RunInfo) -> RunInfo:
    """A copy that lists no evals, neither the suite's nor the planned ones."""
    plan = [each.model_copy(update={"evals": []}) for each in info.plan]
    return info.model_copy(update={"evals": [], "plan": plan})


class Run:
    """One stored run. Its attempts and their evidence are read when first asked for.

    `folder` is the run's own folder, whose name is the run's `id`. `info` holds its plan and settings.
    Raises ResultsError if `run.json` is missing, damaged or from a later release.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        self._files = FolderReader(folder, "the run")
        path = self._files.confined(folder / layout.RUN_FILE)
        self.info = _checked(self._read_info(path), path)
        self._damage: list[str] = []
        self._lost: list[Key] = []
        self._lines = AttemptLines()
        self._batches: Batches | None = None

    def grown(self, *, same_info: bool = True) -> Run:
        """Returns the run as it is now. Of one that was read as it went on, only the new attempts are read.

        With `same_info`, `run.json` is not read again.
        """
        later = copy.copy(self) if same_info else Run(self.folder)
        vars(later).pop("summary", None)
        later._damage, later._lost = [], []
        # A run that had stopped may have been resumed, which cuts off a torn last line.
        later._lines = self._lines if self._lines.growing else AttemptLines()
        later._batches = self._batches if self._lines.growing and later.info.plan == self.info.plan else None
        return later

    @cached_property
    def summary(self) -> Summary:
        """The run's totals and verdict, rebuilt from its plan and attempts, so a killed run has them too."""
        running, batches = self.running, self._batches
        attempts = self._read_attempts(running=running)
        if not batches or batches.version > len(attempts):
            batches = Batches(self.info.plan)
        self._batches = batches = batches.extended(attempts[batches.version :])
        info, summary = self.info, summarize_batches(self.info, batches)
        self._lost = [] if running else self._find_lost(summary)
        if self._lost:
            plan = plan_with_lost(info.plan, self.folder, self._lost, summary.results)
            info = info.model_copy(update={"plan": plan})
            summary = summarize_batches(info, batches)
        if unlisted := len(batches.unlisted):
            # They could be the failures, so what is left is no verdict.
            problem = f"{layout.RUN_FILE} does not list {count(unlisted, 'attempt')} that the run stored."
            self._damage.append(problem)
            return summarize_batches(info.model_copy(update={"problems": [*info.problems, problem]}), batches)
        return summary

    @property
    def attempts(self) -> list[AttemptResult]:
        """The stored results, in the plan's order. Unreadable lines are left out, and `notices` says so."""
        return self.summary.results

    @property
    def lost(self) -> list[Key]:
        """The experiment, eval id and number of each attempt that began, and whose spend was not stored."""
        return self._lost if self.summary else []

    @property
    def in_flight(self) -> list[Key]:
        """The attempts that have begun and are not stored yet, named as in `lost`. Empty unless `running`."""
        return lost_attempts(read_journal(self.folder), self.attempts) if self.running else []

    @property
    def running(self) -> bool:
        """Whether a process is still writing this run."""
        return os.path.isfile(self.folder / layout.ATTEMPTS_FILE) and is_running(self.folder)

    @property
    def notices(self) -> list[str]:
        """Sentences that say if the run is unfinished, interrupted or damaged. Empty for a whole run."""
        found = []
        if self.info.completed_at is None:
            found.append("It is still going on." if self.running else "It was killed before it finished.")
        elif self.info.interrupted:
            found.append("It was interrupted.")
        return found + self._damage if self.summary else found

    def attempt_rows(self) -> Iterator[rows.AttemptRow]:
        """Yields a flat dict for each attempt, for pandas or CSV. An unknown value is None."""
        return rows.attempt_rows(self.info, self.cases, self.attempts)

    def assertion_rows(self) -> Iterator[rows.AssertionRow]:
        """Yields a flat dict for each assertion of each attempt. An unknown value is None."""
        return rows.assertion_rows(self.info, self.attempts)

    def metric_rows(self) -> Iterator[rows.MetricRow]:
        """Yields a flat dict for each metric of each attempt."""
        return rows.metric_rows(self.info, self.attempts)

    @cached_property
    def sources(self) -> dict[str, str]:
        """The text of the eval files as they ran, by path. Empty if the run stored none."""
        path = self.folder / layout.SOURCES_FILE
        return self._files.read(path, TypeAdapter(dict[str, str]).validate_python) or {}

    @cached_property
    def cases(self) -> dict[str, Any]:
        """The case of each eval that has one, by eval id, as masked JSON. Empty if the run stored none."""
        path = self.folder / layout.CASES_FILE
        return self._files.read(path, TypeAdapter(dict[str, Any]).validate_python) or {}

    def folder_of(self, attempt: AttemptResult) -> Path:
        """Returns the folder of `attempt`, which may not exist. Links are not checked."""
        # Worked out again, so that an edited `artifactsDir` cannot lead outside the run.
        return self.folder / layout.attempt_dir(*attempt.key)

    def checked_folder_of(self, attempt: AttemptResult) -> Path:
        """Returns the folder of `attempt`, or raises ResultsError if a link leads it out of the run."""
        return self._files.confined(self.folder_of(attempt))

    def evidence(self, attempt: AttemptResult) -> Evidence:
        """Reads the evidence of `attempt`, apart from its artifacts, which `artifacts` lists.

        An absent file leaves its part empty, and event types of later releases are left out.
        Raises ResultsError if a file is damaged or links out of the run.
        """
        return self._files.evidence(self.folder_of(attempt))

    def artifacts(self, attempt: AttemptResult) -> list[Path]:
        """Returns the paths of the artifacts of `attempt`, sorted, without any that link out of the run."""
        folder = self.folder_of(attempt) / layout.ARTIFACTS_DIR
        found = folder.glob("*") if os.path.isdir(folder) else ()
        return sorted(path for path in found if os.path.isfile(path) and self._files.holds(path))

    def _read_info(self, path: Path) -> RunInfo:
        info = _read_versioned(path, RunInfo)
        compact(*info.evals)
        return info

    def _find_lost(self, summary: Summary) -> list[Key]:
        begun = read_journal(self.folder)
        lost = dict.fromkeys(lost_attempts(begun, summary.results))
        unstarted = [(each.id, *rest) for each in summary.experiments for rest in each.unstarted_attempts]
        if summary.finished or self._damage:
            # An attempt that has lost its line still has its evidence.
            lost |= {key: None for key in unstarted if os.path.isdir(self.folder / layout.attempt_dir(*key))}
        # Release 0.1.0 kept no journal, and a kill rarely finds nothing in flight.
        unnoted = self.info.completed_at is None and not self.info.code_digest and not self.info.rescored_from
        return list(lost) or (unstarted[:1] if unnoted or (self._damage and not begun) else [])

    def _read_attempts(self, *, running: bool) -> list[AttemptResult]:
        path = self.folder / layout.ATTEMPTS_FILE
        if not (os.path.isfile(path) and self._files.holds(path)):
            self._damage.append(f"Its {layout.ATTEMPTS_FILE} is missing.")
            return []
        try:
            self._lines = self._lines.extended(path, growing=running)
        except OSError as error:
            self._damage.append(f"Its {layout.ATTEMPTS_FILE} cannot be read: {error.strerror}.")
            return []
        if unreadable := self._lines.unreadable:
            self._damage.append(f"Lines of {layout.ATTEMPTS_FILE} that cannot be read: {unreadable}.")
        return self._lines.attempts


def batches_of(run: Run) -> Batches:
    """The batches that the run's summary was made from."""
    assert run.summary and run._batches
    return run._batches


class RunWithoutEvals(Run):
    """A run whose `info.evals` may be empty, so that it opens quickly. Do not rely on its verdict."""

    def _read_info(self, path: Path) -> RunInfo:
        info = read_without_evals(self.folder, RunInfo)
        stated = info and {"format", "format_version"} <= info.model_fields_set
        if info and stated and (info.format, info.format_version) == (FORMAT, FORMAT_VERSION):
            return info
        return super()._read_info(path)


def open_for_evidence(folder: Path) -> Run:
    """Opens a run only to read evidence. It holds none of the lists that grow with the suite."""
    run = RunWithoutEvals(folder)
    run.info = without_evals(run.info)
    return run
