"""What can be learnt of a stored run without opening it, for commands that search a long history."""

from __future__ import annotations

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from pydantic import AwareDatetime, Field
from pydantic_core import from_json

from niceeval.model import Identity, Record, RunInfo, Settings
from niceeval.results import layout
from niceeval.results.summary import ExperimentSummary

R = TypeVar("R", bound=Record)

_HEAD_BYTES = 4096
_SOME_EVALS = "has only some of the evals"
_EVALS = b',"evals":[{'


class _Start(Record):
    id: str = ""
    started_at: AwareDatetime


class _Planned(Record):
    id: str
    runs: int = 1
    early_exit: bool = False
    evals: list[str] = Field(default_factory=list)
    left_out: list[str] | None = None


class Outline(_Start):
    """The small fields of a run's `run.json`, which are many times quicker to read than the whole."""

    completed_at: AwareDatetime | None = None
    interrupted: bool = False
    problems: list[str] = Field(default_factory=list)
    rescored_from: str | None = None
    settings: Settings = Field(default_factory=Settings)
    adapters: dict[str, Identity] = Field(default_factory=dict)
    plan: list[_Planned]
    code_digest: str | None = None

    @property
    def unfinished(self) -> bool:
        """Whether the run was killed or stopped early, or is still going on."""
        return self.completed_at is None or self.interrupted or bool(self.problems)

    def has(self, experiment: str) -> bool:
        return any(each.id == experiment for each in self.plan)


def read_outline(folder: Path) -> Outline | None:
    """The outline of the run in `folder`, or None if it cannot be read."""
    return read_without_evals(folder, Outline)


def read_without_evals(folder: Path, kind: type[R]) -> R | None:
    """Reads `run.json` up to its list of the suite's evals, which is last and can be nearly all of it."""
    with suppress(OSError, ValueError):
        data = _read(folder)
        # A cut at any other list of that name leaves no valid JSON.
        if (cut := data.find(_EVALS)) > 0 and data.endswith(b"}]}"):
            with suppress(ValueError):
                return kind.model_validate_json(data[:cut] + b"}")
        return kind.model_validate_json(data)
    return None


def start_order(folder: Path) -> tuple[datetime, bool, str]:
    """The key that sorts runs by when they began. A copy counts as older than its original."""
    for size in (_HEAD_BYTES, -1):
        with suppress(OSError, ValueError):
            start = _Start.model_validate(from_json(_read(folder, size), allow_partial=True))
            return start.started_at, start.id == folder.name, folder.name
    # A damaged run keeps its place, or `latest` would quietly mean the one before it.
    with suppress(ValueError):
        return datetime.strptime(folder.name.partition("-")[0], "%Y%m%dT%H%M%S%f%z"), True, folder.name
    with suppress(OSError):
        return datetime.fromtimestamp(folder.stat().st_mtime, UTC), False, folder.name
    return datetime.now(UTC), False, folder.name


def is_plainly_partial(folder: Path, experiment: str) -> bool:
    """Whether `why_not_full` has a reason, as far as that shows without opening the run."""
    info = read_without_evals(folder, RunInfo)
    if not info or not (planned := next((each for each in info.plan if each.id == experiment), None)):
        return False
    if (why := why_not_full(info, experiment)) != _SOME_EVALS:
        return why is not None
    with suppress(OSError, ValueError, LookupError, TypeError):
        return len(from_json(_read(folder))["evals"]) != len(planned.evals)
    return False


def why_not_full(info: RunInfo, experiment: str) -> str | None:
    """Why a run, by its plan, cannot stand for an experiment as a whole. None if it may."""
    if info.rescored_from:
        return "is a rescore"
    if info.settings.overrides:
        return "is overridden"
    if info.settings.watch_rerun:
        return "has only the evals that an edit affected"
    if info.settings.shard:
        return f"is shard {info.settings.shard}"
    if info.settings.failed:
        return "repeats only failures"
    planned = next(each for each in info.plan if each.id == experiment)
    if planned.left_out:
        return (
            f"is a sample of {len(planned.evals):,} in {len(planned.evals) + len(planned.left_out):,} evals"
        )
    if info.settings.selection and len(planned.evals) != len(info.evals):
        return _SOME_EVALS
    return None


def was_cut_short(info: RunInfo, experiment: ExperimentSummary) -> bool:
    """Whether the run stopped before this experiment had made all its attempts."""
    return bool(experiment.unstarted or experiment.cut_off or (info.interrupted and experiment.errored))


def _read(folder: Path, size: int = -1) -> bytes:
    if not os.path.isfile(path := folder / layout.RUN_FILE):
        raise FileNotFoundError(path)
    with path.open("rb") as file:
        return file.read(size).removeprefix(b"\xef\xbb\xbf")
