"""What a calibration works on: verdicts with their labels, from a run or from a labelled file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from niceeval.context.judge_material import as_text
from niceeval.expect.matcher import reaches
from niceeval.model import Assertion, AttemptResult, JudgeQuestion, UsageError
from niceeval.model.base import hint
from niceeval.model.evidence import PASSES_AT, JudgeKind, passing_score
from niceeval.model.text import shorten, show
from niceeval.project.datasets.loading import load_cases
from niceeval.results.labels import Labels, Verdict
from niceeval.results.reader import Run
from niceeval.results.secrets import Secrets
from niceeval.results.summary import ExperimentSummary

COLUMNS = ("id", "input", "output", "label", "criterion", "kind", "score", "note")
_FILE_KINDS = [kind for kind in get_args(JudgeKind) if kind != "classify"]
_PASS = ("pass", "passed", "true", "yes", "y", "1", "1.0")
_FAIL = ("fail", "failed", "false", "no", "n", "0", "0.0")

_Judge = tuple[str, str]
"""A judge's name, and its line if it has no label."""


@dataclass(frozen=True, slots=True)
class Sample:
    """One verdict. `judged` is None until a judge has given it, and `labelled` if it has no label."""

    name: str
    case: str
    judged: bool | None
    labelled: bool | None
    question: JudgeQuestion | None = None
    threshold: float = PASSES_AT
    model: str | None = None
    reason: str = ""
    """The judge's reasoning, or why it gave no verdict."""
    note: str = ""
    by_model: bool = False


@dataclass(frozen=True, slots=True)
class Group:
    """The verdicts of one judge assertion in one experiment, its whole attempts, or the rows of a file."""

    name: str
    experiment: str | None
    samples: list[Sample] = field(default_factory=list)
    partial: bool = False
    """It holds only the labelled samples, so it says nothing of the pass rate."""
    whole: ExperimentSummary | None = None
    """The experiment's own figures, if the samples are its whole attempts."""
    errored: list[str] = field(default_factory=list)
    """The eval of each whole attempt that errored."""
    left_out: int = 0
    """The attempts in which the judge was unavailable, or that errored with no verdict from it."""

    def masked(self, secrets: Secrets) -> Group:
        """A copy without secrets in its notes."""
        return replace(self, samples=[replace(each, note=secrets.clean(each.note)) for each in self.samples])


def groups_of_run(run: Run, labels: Labels) -> list[Group]:
    """The run's verdicts, in groups that each have a label. Whole attempts are a group of their own."""
    found: dict[tuple[str, _Judge | None], list[Verdict]] = defaultdict(list)
    for verdict in labels.verdicts():
        attempt, index = verdict.attempt, verdict.assertion
        judge = None if index is None else _judge_of(attempt.assertions[index])
        found[attempt.experiment, judge].append(verdict)
    summaries, groups = {each.id: each for each in run.summary.experiments}, []
    for (experiment, judge), verdicts in found.items():
        if not any(each.label for each in verdicts):
            continue
        samples = [_sample(each, labels) for each in verdicts]
        attempts = [each for each in run.attempts if each.experiment == experiment]
        if judge:
            left_out = sum(_lacks_verdict(each, judge) for each in attempts)
            groups.append(Group(_name(verdicts, *judge), experiment, samples, left_out=left_out))
        else:
            errored = [each.id for each in attempts if each.outcome == "errored"]
            groups.append(
                Group("attempts", experiment, samples, whole=summaries[experiment], errored=errored)
            )
    return groups


def _lacks_verdict(attempt: AttemptResult, judge: _Judge) -> bool:
    own = [each for each in attempt.assertions if each.name.startswith("judge.") and _judge_of(each) == judge]
    return any(each.outcome == "unavailable" for each in own) if own else attempt.outcome == "errored"


def _judge_of(assertion: Assertion) -> _Judge:
    """A judge is known by its label or else by its line, since its criterion may differ from case to case."""
    if assertion.label:
        return assertion.label, ""
    return (
        (assertion.name.partition("(")[0], assertion.location) if assertion.location else (assertion.name, "")
    )


def _name(verdicts: list[Verdict], name: str, location: str) -> str:
    names = {each.attempt.assertions[each.assertion].name for each in verdicts if each.assertion is not None}
    return f"{names.pop() if len(names) == 1 else name} at {location}" if location else name


def _sample(verdict: Verdict, labels: Labels) -> Sample:
    attempt, label = verdict.attempt, verdict.label
    known: dict[str, Any] = {"note": label.note, "by_model": label.by_model} if label else {}
    if label and verdict.assertion is not None:
        assertion = attempt.assertions[verdict.assertion]
        call = labels.judge_calls(attempt)[assertion.judge_call or 0]
        threshold = passing_score(call.question.kind, assertion.threshold)
        known |= {
            "question": call.question,
            "model": call.model,
            "reason": call.reasoning,
            "threshold": threshold,
        }
    name = f"{attempt.experiment}/{attempt.id}/a{attempt.attempt}"
    return Sample(
        name, attempt.id, verdict.outcome == "passed", label.expected == "passed" if label else None, **known
    )


def group_of_file(
    path: Path, columns: Mapping[str, str], prompt: str | None, threshold: float | None
) -> Group:
    """Reads a labelled file. `columns` gives the file's own name for any of `COLUMNS`. Raises UsageError."""
    if unknown := next((name for name in columns if name not in COLUMNS), None):
        raise UsageError(
            f"--column: {unknown!r} is not a column that calibrate reads. {hint(unknown, COLUMNS)}"
        )
    rows = [
        {str(key).strip().lower(): value for key, value in row.items()} for row in load_cases(path.absolute())
    ]
    names = {name: columns.get(name, name).strip().lower() for name in COLUMNS}
    present = dict.fromkeys(key for row in rows for key in row)
    for name in ("label", *columns, *(() if names["score"] in present else ("output",))):
        if names[name] not in present:
            raise UsageError(
                f"{path} has no column {names[name]!r}. Its columns are: {shorten(', '.join(present), 300)}. "
                f"Name the right one with --column {name}=NAME."
            )
    samples = []
    for number, row in enumerate(rows, 1):
        cells = {name: row[own] for name, own in names.items() if row.get(own) is not None}
        try:
            samples.append(_row(f"case {number}", cells, prompt, threshold))
        except UsageError as error:
            raise UsageError(f"{path}, case {number}: {error}") from None
    if all(sample.labelled is None for sample in samples):
        raise UsageError(f"{path} has no label in its column {names['label']!r}. Write pass or fail there.")
    return Group(path.name, None, samples)


def _row(place: str, cells: dict[str, Any], prompt: str | None, threshold: float | None) -> Sample:
    def text(name: str) -> str:
        return as_text(cells.get(name, ""), name)

    kind: Any = text("kind").strip().lower() or "closed_qa"
    if kind not in _FILE_KINDS:
        raise UsageError(
            f"{show(kind, 40)} is not a kind of judge that a file can ask. {hint(kind, _FILE_KINDS)}"
        )
    criterion, question = text("criterion") or prompt or "", None
    if "output" in cells and (criterion.strip() or kind == "answer_relevance"):
        question = JudgeQuestion(
            kind=kind, criterion=criterion, prompt=text("input"), material=text("output")
        )
    score, threshold = _score(text("score")), passing_score(kind, threshold)
    if score is None and question is None:
        lack = "no criterion. Add that column, or give --prompt" if "output" in cells else "no output"
        raise UsageError(f"it has no score, and the judge cannot be asked, since it has {lack}.")
    label = _pass_or_fail(text("label"))
    if label is None and text("label").strip():
        raise UsageError(f"its label is {show(cells['label'], 40)}. Write pass or fail, or leave it empty.")
    name, judged = text("id").strip() or place, None if score is None else reaches(score, threshold)
    return Sample(name, name, judged, label, question, threshold, note=text("note"))


def _pass_or_fail(text: str) -> bool | None:
    word = text.strip().lower()
    return word in _PASS if word in _PASS or word in _FAIL else None


def _score(text: str) -> float | None:
    if (word := _pass_or_fail(text)) is not None or not text.strip():
        return word
    try:
        if 0 <= (score := float(text)) <= 1:
            return score
    except ValueError:
        pass
    raise UsageError(f"its score is {show(text, 40)}. Write a number from 0 to 1, pass or fail.")
