"""Labels: a reviewer's word on whether a verdict is right. They are appended, and change no stored verdict.

One file holds the labels of all runs. A label names its attempt by when that began, which `rescore` and
`--cached` keep, and a judge's verdict by its `Target`.
"""

from __future__ import annotations

import fcntl
import getpass
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic_core import to_json

from niceeval.model import AttemptResult, JudgeCall, Record, UsageError
from niceeval.model.events import now
from niceeval.model.outcomes import rare
from niceeval.results import layout
from niceeval.results.files import FolderReader, ResultsError
from niceeval.results.label_targets import Target, index_of, targets_of
from niceeval.results.reader import Run
from niceeval.results.rows import RowKey
from niceeval.results.secret_names import secrets_in_dotenv
from niceeval.results.secrets import Secrets, secrets_in

MAX_NOTE = 10_000

PassOrFail = Literal["passed", "failed"]
_OPPOSITE: dict[PassOrFail, PassOrFail] = {"passed": "failed", "failed": "passed"}


class Label(Record):
    """One reviewer's word on the verdict of an attempt, or of one judge in it."""

    time: datetime
    by: str
    """The reviewer, or the model if `by_model`."""
    by_model: bool = rare(False)
    """It is model-labelled."""
    run: str
    """The run in which it was given."""
    experiment: str
    id: str
    attempt: int
    origin: str
    """When the attempt began, which tells it from those of other runs."""
    judge: Target | None
    """Which judge's verdict it is about. None for the attempt's own verdict."""
    verdict: PassOrFail
    """The verdict that the reviewer saw."""
    expected: PassOrFail | None
    """What it should be. None takes the labels before it back."""
    note: str = ""


class LabelRow(RowKey):
    """The label that counts for one verdict, as a flat dict."""

    assertion: int | None
    """An index into the attempt's assertions, or None for the attempt's own verdict."""
    name: str | None
    verdict: PassOrFail
    """The verdict in this run."""
    expected: PassOrFail
    right: bool
    note: str
    by: str
    by_model: bool
    time: datetime


@dataclass(frozen=True, slots=True)
class Verdict:
    """A pass or a failure that can be labelled: an attempt's own, or that of one of its judge assertions."""

    attempt: AttemptResult
    assertion: int | None
    """An index into the attempt's assertions, or None for the attempt's own verdict."""
    outcome: PassOrFail
    labels: list[Label]
    """All that it has been given, oldest first."""

    @property
    def label(self) -> Label | None:
        """The label that counts, which is the last. None if there is none, or if it was taken back."""
        return self.labels[-1] if self.labels and self.labels[-1].expected else None

    @property
    def right(self) -> bool | None:
        """Whether the outcome is what its label expects. None with no label."""
        return self.label.expected == self.outcome if self.label else None


class Labels:
    """The labels that apply to `run`, wherever they were given. They are read once, when first needed."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._path = run.folder.parent / layout.LABELS_FILE
        self._unreadable = 0

    @property
    def notices(self) -> list[str]:
        """A sentence if lines of the file cannot be read, and so are left out."""
        damaged = self._stored is not None and self._unreadable
        return [f"Lines of {layout.LABELS_FILE} that cannot be read: {damaged}."] if damaged else []

    def verdicts(self, attempt: AttemptResult | None = None) -> Iterator[Verdict]:
        """Yields the verdicts of `attempt`, or of all attempts, with their labels.

        What errored, was skipped or was unavailable has no verdict. Raises ResultsError if the labels, or
        the judge calls of a labelled attempt, cannot be read.
        """
        for each in [attempt] if attempt else self._run.attempts:
            placed, _ = self._place(each)
            for index, outcome in _outcomes(each):
                yield Verdict(each, index, outcome, placed.get(index, []))

    def left_behind(self) -> int:
        """How many labelled judges of these attempts this run lacks, as when their question has changed."""
        last = {
            (each.key, to_json(label.judge)): label
            for each in self._run.attempts
            for label in self._place(each)[1]
        }
        return sum(label.expected is not None for label in last.values())

    def rows(self) -> Iterator[LabelRow]:
        """Yields a flat dict for each verdict that has a label, for pandas or CSV."""
        for verdict in self.verdicts():
            if (label := verdict.label) and label.expected:
                attempt, index = verdict.attempt, verdict.assertion
                yield LabelRow(
                    run=self._run.id,
                    experiment=attempt.experiment,
                    eval_id=attempt.id,
                    attempt=attempt.attempt,
                    assertion=index,
                    name=None if index is None else attempt.assertions[index].name,
                    verdict=verdict.outcome,
                    expected=label.expected,
                    right=label.expected == verdict.outcome,
                    note=label.note,
                    by=label.by,
                    by_model=label.by_model,
                    time=label.time,
                )

    def add(
        self,
        attempt: AttemptResult,
        assertion: int | None = None,
        *,
        right: bool | None,
        note: str = "",
        by: str | None = None,
        by_model: bool = False,
    ) -> Label:
        """Appends a label, and returns it.

        Args:
            attempt: One of the run's attempts.
            assertion: The index of one of its judge assertions. By default, its own verdict is labelled.
            right: Whether the verdict is right. None takes the earlier labels back.
            note: Up to 10,000 characters. The secrets of the environment and the suite's `.env` are masked.
            by: Who gives the label. By default, the user's login name.
            by_model: Whether `by` is a model. Reports then say that the label is model-labelled.

        Raises:
            UsageError: There is no such verdict, the note is too long, or the label cannot be stored.
        """
        name = f"{attempt.experiment}/{attempt.id}/a{attempt.attempt}"
        if (outcome := dict(_outcomes(attempt)).get(assertion)) is None:
            what = f"Attempt {name}" if assertion is None else f"Assertion {assertion} of {name}"
            raise UsageError(f"{what} takes no label. Only an attempt or a judge that passed or failed does.")
        if len(note) > MAX_NOTE:
            raise UsageError(f"The note has {len(note):,} characters, and may have {MAX_NOTE:,}. Shorten it.")
        judge = None if assertion is None else targets_of(attempt, self.judge_calls(attempt)).get(assertion)
        if assertion is not None and judge is None:
            raise ResultsError(f"Attempt {name} has lost its judge calls, so they take no label.")
        secrets = secrets_beside(self._path.parent)
        label = Label(
            time=now(),
            by=secrets.clean(by or login_name()),
            by_model=by_model,
            run=self._run.id,
            experiment=attempt.experiment,
            id=attempt.id,
            attempt=attempt.attempt,
            origin=self._origin(attempt),
            judge=judge,
            verdict=outcome,
            expected=None if right is None else outcome if right else _OPPOSITE[outcome],
            note=secrets.clean(note),
        )
        append_line(self._confined(), label)
        vars(self).pop("_stored", None)
        return label

    def judge_calls(self, attempt: AttemptResult) -> list[JudgeCall]:
        """Reads the judge calls of `attempt` alone. Raises ResultsError if their file is damaged."""
        return (
            FolderReader(self._run.folder, "the run").part(self._run.folder_of(attempt), "judge_calls") or []
        )

    def _place(self, attempt: AttemptResult) -> tuple[dict[int | None, list[Label]], list[Label]]:
        """The attempt's labels by the index of their assertion, and those whose judge it does not have."""
        given = self._stored.get((*attempt.key, self._origin(attempt)), [])
        targets = targets_of(attempt, self.judge_calls(attempt)) if any(each.judge for each in given) else {}
        placed: dict[int | None, list[Label]] = {}
        left: list[Label] = []
        for label in given:
            index = index_of(label.judge, targets) if label.judge else None
            (left if label.judge and index is None else placed.setdefault(index, [])).append(label)
        return placed, left

    def _origin(self, attempt: AttemptResult) -> str:
        paid_by = attempt.reused_from or self._run.info.rescored_from or self._run.id
        return attempt.started_at.isoformat() if attempt.started_at else paid_by

    def _confined(self) -> Path:
        return FolderReader(self._path.parent).confined(self._path)

    @cached_property
    def _stored(self) -> dict[tuple[str, str, int, str], list[Label]]:
        found: dict[tuple[str, str, int, str], list[Label]] = defaultdict(list)
        self._unreadable = 0
        for line in read_lines(self._confined()):
            try:
                label = Label.model_validate_json(line)
                found[label.experiment, label.id, label.attempt, label.origin].append(label)
            except ValueError:
                self._unreadable += 1
        return found


def login_name() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return "unknown"


def secrets_beside(results: Path) -> Secrets:
    """The secrets of the environment, and of the `.env` beside a results folder. Raises UsageError."""
    path = results.parent / ".env"
    try:
        return Secrets([*secrets_in(os.environ), *secrets_in_dotenv(path)])
    except OSError as error:
        raise UsageError(
            f"{path} cannot be read, so its secrets cannot be masked: {error.strerror}."
        ) from None


def read_lines(path: Path) -> list[bytes]:
    """The lines of a file that are not blank, or none if it is absent. Raises ResultsError."""
    try:
        data = path.read_bytes() if os.path.isfile(path) else b""
    except OSError as error:
        raise ResultsError(f"{path} cannot be read: {error.strerror}.") from None
    return [line for line in data.removeprefix(b"\xef\xbb\xbf").splitlines() if line.strip()]


def append_line(path: Path, record: Record) -> None:
    """Appends a record, also beside other writers and after a torn line. Raises UsageError."""
    try:
        with path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = file.seek(0, os.SEEK_END)
            torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write((b"\n" if torn else b"") + to_json(record, by_alias=True) + b"\n")
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from None


def _outcomes(attempt: AttemptResult) -> Iterator[tuple[int | None, PassOrFail]]:
    if attempt.outcome == "passed" or attempt.outcome == "failed":
        yield None, attempt.outcome
    for index, each in enumerate(attempt.assertions):
        if each.judge_call is not None and each.outcome != "unavailable":
            yield index, each.outcome
