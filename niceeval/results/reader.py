"""Opens stored runs, killed and damaged ones included."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from niceeval.model import AttemptResult, Evidence, ExperimentInfo, RunInfo, UsageError
from niceeval.model.events import EVENT_CLASSES
from niceeval.model.runs import FORMAT, FORMAT_VERSION
from niceeval.model.text import count
from niceeval.results import layout, rows
from niceeval.results.store import is_running
from niceeval.results.summary import ExperimentSummary, Summary, summarize
from niceeval.results.validate import flaw_in_run, flaw_in_summary, is_plausible


class ResultsError(UsageError):
    """Results that are absent, damaged or from a later release."""


def read_json(path: Path) -> Any:
    if not os.path.isfile(path):
        raise ResultsError(f"{path} is missing, or is not a file.")
    try:
        return from_json(path.read_bytes().decode("utf-8-sig"), allow_inf_nan=False)
    except OSError as error:
        raise ResultsError(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise ResultsError(f"{path} is damaged: {error}.") from None


def read_versioned(path: Path) -> dict[str, Any]:
    """The content of a run or summary file whose format this release knows."""
    content = read_json(path)
    version = content.get("formatVersion") if isinstance(content, dict) else None
    if type(version) is not int or version < 1 or content.get("format") != FORMAT:
        raise ResultsError(f"{path} does not hold niceeval results.")
    if version > FORMAT_VERSION:
        raise ResultsError(
            f"{path} has formatVersion {version}, and this niceeval reads up to {FORMAT_VERSION}. "
            "Upgrade niceeval to open it."
        )
    return dict(content)


def damaged(path: Path, error: ValidationError) -> ResultsError:
    first = error.errors()[0]
    place = f" at {'.'.join(map(str, first['loc']))}" if first["loc"] else ""
    return ResultsError(f"{path} is damaged{place}: {first['msg']}.")


def read_summary(path: str | os.PathLike[str]) -> Summary:
    """Reads a run's `summary.json`, or what `--json` wrote."""
    path = Path(path)
    try:
        summary = Summary.model_validate(read_versioned(path))
    except ValidationError as error:
        raise damaged(path, error) from None
    if flaw := flaw_in_summary(summary):
        raise ResultsError(f"{path} is damaged, or is not a summary: {flaw}.")
    summary.experiments = summary.experiments or _experiments_of(summary, path)
    return summary


def _experiments_of(summary: Summary, path: Path) -> list[ExperimentSummary]:
    """A summary may hold no more than its results."""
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


class Run:
    """One stored run. Its attempts and their evidence are read when first asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        path = self._inside(folder / layout.RUN_FILE)
        try:
            self.info = _checked(RunInfo.model_validate(read_versioned(path)), path)
        except ValidationError as error:
            raise damaged(path, error) from None
        self._damage: list[str] = []

    @cached_property
    def summary(self) -> Summary:
        """Rebuilt from the plan and the attempts, so a run that was killed has one too."""
        attempts = self._read_attempts()
        summary = summarize(self.info, attempts)
        if strays := len({attempt.key for attempt in attempts}) - len(summary.results):
            # They could be the failures, so what is left is no verdict.
            problem = f"{layout.RUN_FILE} does not list {count(strays, 'attempt')} that the run stored."
            self._damage.append(problem)
            return summarize(
                self.info.model_copy(update={"problems": [*self.info.problems, problem]}), attempts
            )
        return summary

    @property
    def attempts(self) -> list[AttemptResult]:
        return self.summary.results

    @property
    def running(self) -> bool:
        return os.path.isfile(self.folder / layout.ATTEMPTS_FILE) and is_running(self.folder)

    @property
    def notices(self) -> list[str]:
        """What a reader should know before trusting the run's totals."""
        found = []
        if self.info.completed_at is None:
            found.append("It is still going on." if self.running else "It was killed before it finished.")
        elif self.info.interrupted:
            found.append("It was interrupted.")
        return found + self._damage if self.summary else found

    def attempt_rows(self) -> Iterator[rows.AttemptRow]:
        return rows.attempt_rows(self.info, self.attempts)

    def assertion_rows(self) -> Iterator[rows.AssertionRow]:
        return rows.assertion_rows(self.info, self.attempts)

    def metric_rows(self) -> Iterator[rows.MetricRow]:
        return rows.metric_rows(self.info, self.attempts)

    @cached_property
    def sources(self) -> dict[str, str]:
        """The eval files as they ran, by path."""
        path = self.folder / layout.SOURCES_FILE
        if not os.path.lexists(path):
            return {}
        try:
            return TypeAdapter(dict[str, str]).validate_python(read_json(self._inside(path)))
        except ValidationError as error:
            raise damaged(path, error) from None

    def folder_of(self, attempt: AttemptResult) -> Path:
        # Worked out again, so that an edited `artifactsDir` cannot lead outside the run.
        return self.folder / layout.attempt_dir(*attempt.key)

    def checked_folder_of(self, attempt: AttemptResult) -> Path:
        """The attempt's folder, unless a link leads it out of the run."""
        return self._inside(self.folder_of(attempt))

    def evidence(self, attempt: AttemptResult) -> Evidence:
        """All but the artifacts, which `artifacts` lists."""
        folder = self.folder_of(attempt)
        parts = {
            field: read_json(self._inside(folder / name))
            for field, name in layout.EVIDENCE_FILES.items()
            if os.path.lexists(folder / name)
        }
        if isinstance(events := parts.get("events"), list):
            parts["events"] = [event for event in events if not _is_newer(event)]
        for field, content in parts.items():
            try:
                parts[field] = _evidence_type(field).validate_python(content)
            except ValidationError as error:
                raise damaged(folder / layout.EVIDENCE_FILES[field], error) from None
        return Evidence(**parts)

    def artifacts(self, attempt: AttemptResult) -> list[Path]:
        folder = self.folder_of(attempt) / layout.ARTIFACTS_DIR
        found = folder.glob("*") if os.path.isdir(folder) else ()
        return sorted(path for path in found if os.path.isfile(path) and self._holds(path))

    def _holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.folder))

    def _inside(self, path: Path) -> Path:
        if not self._holds(path):
            raise ResultsError(f"{path} is a link that leads out of the run, so it is not read.")
        return path

    def _read_attempts(self) -> list[AttemptResult]:
        path = self.folder / layout.ATTEMPTS_FILE
        if not (os.path.isfile(path) and self._holds(path)):
            self._damage.append(f"Its {layout.ATTEMPTS_FILE} is missing.")
            return []
        try:
            with path.open("rb") as lines:
                found = [_attempt(line) for line in lines if line.strip()]
        except OSError as error:
            self._damage.append(f"Its {layout.ATTEMPTS_FILE} cannot be read: {error.strerror}.")
            return []
        attempts = [attempt for attempt in found if attempt is not None]
        if unreadable := len(found) - len(attempts):
            self._damage.append(f"Lines of {layout.ATTEMPTS_FILE} that cannot be read: {unreadable}.")
        return attempts


def _attempt(line: bytes) -> AttemptResult | None:
    try:
        attempt = AttemptResult.model_validate_json(line)
    except ValidationError:
        return None
    return attempt if is_plausible(attempt) else None


def _is_newer(event: Any) -> bool:
    return isinstance(event, dict) and str(event.get("type")) not in EVENT_CLASSES


@cache
def _evidence_type(field: str) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(Evidence)[field])
