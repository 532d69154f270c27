"""Opens stored runs, killed and damaged ones included."""

from __future__ import annotations

import json
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from niceeval.model import AttemptResult, Evidence, RunInfo, UsageError
from niceeval.model.events import EVENT_CLASSES
from niceeval.model.runs import FORMAT, FORMAT_VERSION
from niceeval.results import layout
from niceeval.results.store import is_running
from niceeval.results.summary import Summary, summarize


class ResultsError(UsageError):
    """Results that are absent, damaged or from a later release."""


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise ResultsError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ResultsError(f"{path} is damaged: {error}.") from None


def read_versioned(path: Path) -> dict[str, Any]:
    """The content of a run or summary file whose format this release knows."""
    content = read_json(path)
    version = content.get("formatVersion") if isinstance(content, dict) else None
    if not isinstance(version, int) or content.get("format") != FORMAT:
        raise ResultsError(f"{path} does not hold niceeval results.")
    if version > FORMAT_VERSION:
        raise ResultsError(
            f"{path} has formatVersion {version}, and this niceeval reads up to {FORMAT_VERSION}. "
            "Upgrade niceeval to open it."
        )
    return dict(content)


def damaged(path: Path, error: ValidationError) -> ResultsError:
    first = error.errors()[0]
    return ResultsError(f"{path} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}.")


class Run:
    """One stored run. Its attempts and their evidence are read when first asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        try:
            self.info = RunInfo.model_validate(read_versioned(folder / layout.RUN_FILE))
        except ValidationError as error:
            raise damaged(folder / layout.RUN_FILE, error) from None
        self._unreadable = 0

    @cached_property
    def summary(self) -> Summary:
        """Rebuilt from the plan and the attempts, so a run that was killed has one too."""
        return summarize(self.info, self._read_attempts())

    @property
    def attempts(self) -> list[AttemptResult]:
        return self.summary.results

    @property
    def running(self) -> bool:
        return is_running(self.folder)

    @property
    def notices(self) -> list[str]:
        """What a reader should know before trusting the run's totals."""
        found = []
        if self.info.completed_at is None:
            found.append("It is still going on." if self.running else "It was killed before it finished.")
        elif self.info.interrupted:
            found.append("It was interrupted.")
        if self.summary and self._unreadable:
            found.append(f"Lines of {layout.ATTEMPTS_FILE} that cannot be read: {self._unreadable}.")
        return found

    @cached_property
    def sources(self) -> dict[str, str]:
        """The eval files as they ran, by path."""
        path = self.folder / layout.SOURCES_FILE
        try:
            return TypeAdapter(dict[str, str]).validate_python(read_json(path)) if path.exists() else {}
        except ValidationError as error:
            raise damaged(path, error) from None

    def folder_of(self, attempt: AttemptResult) -> Path:
        # Worked out again, so that an edited `artifactsDir` cannot lead outside the run.
        return self.folder / layout.attempt_dir(*attempt.key)

    def evidence(self, attempt: AttemptResult) -> Evidence:
        """All but the artifacts, which `artifacts` lists."""
        folder = self.folder_of(attempt)
        parts = {
            field: read_json(folder / name)
            for field, name in layout.EVIDENCE_FILES.items()
            if (folder / name).exists()
        }
        if isinstance(events := parts.get("events"), list):
            parts["events"] = [event for event in events if not _is_newer(event)]
        try:
            return _evidence_type().validate_python(parts)
        except ValidationError as error:
            raise damaged(folder, error) from None

    def artifacts(self, attempt: AttemptResult) -> list[Path]:
        return sorted((self.folder_of(attempt) / layout.ARTIFACTS_DIR).glob("*"))

    def _read_attempts(self) -> list[AttemptResult]:
        path = self.folder / layout.ATTEMPTS_FILE
        attempts = []
        try:
            with path.open("rb") as lines:
                for line in filter(bytes.strip, lines):
                    try:
                        attempts.append(AttemptResult.model_validate_json(line))
                    except ValidationError:
                        self._unreadable += 1
        except OSError as error:
            raise ResultsError(f"{path} cannot be read: {error.strerror}.") from None
        return attempts


def _is_newer(event: Any) -> bool:
    return isinstance(event, dict) and str(event.get("type")) not in EVENT_CLASSES


@cache
def _evidence_type() -> TypeAdapter[Evidence]:
    return TypeAdapter(Evidence)
