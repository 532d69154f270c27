"""Which of an attempt's judges a label is about, also after its eval was edited and rescored."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence

from pydantic_core import to_json

from niceeval.model import AttemptResult, JudgeCall, JudgeQuestion, Record
from niceeval.model.evidence import passing_score


class Target(Record):
    """A judge's verdict, named without its position or its line, which an edit changes."""

    question: str
    """A digest of the question, with its material."""
    threshold: float
    marks: list[str]
    """What tells it from the attempt's other judges with that question and threshold, surest first."""


def targets_of(attempt: AttemptResult, calls: Sequence[JudgeCall]) -> dict[int, Target]:
    """The target of each judge assertion whose call is at hand, by index. Unavailable ones have one too."""
    found: dict[int, Target] = {}
    seen: Counter[tuple[str, float, str]] = Counter()
    for index, each in enumerate(attempt.assertions):
        if each.judge_call is not None and 0 <= each.judge_call < len(calls):
            call = calls[each.judge_call]
            question = question_digest(call.question)
            threshold = passing_score(call.question.kind, each.threshold)
            traits = [*([f"label {each.label!r}"] if each.label else []), f"model {call.model!r}"]
            whole = ", ".join(traits)
            seen[question, threshold, whole] += 1
            marks = [f"{whole}, number {seen[question, threshold, whole]}", *traits, "alone"]
            found[index] = Target(question=question, threshold=threshold, marks=marks)
    uses = Counter((each.question, each.threshold, mark) for each in found.values() for mark in each.marks)
    for target in found.values():
        target.marks = [mark for mark in target.marks if uses[target.question, target.threshold, mark] == 1]
    return found


def index_of(wanted: Target, targets: Mapping[int, Target]) -> int | None:
    """The one assertion that a label given to `wanted` is about, or None if it is not among `targets`."""
    by_mark = {
        mark: index
        for index, each in targets.items()
        if (each.question, each.threshold) == (wanted.question, wanted.threshold)
        for mark in each.marks
    }
    return next((by_mark[mark] for mark in wanted.marks if mark in by_mark), None)


def question_digest(question: JudgeQuestion) -> str:
    return hashlib.sha256(to_json(question)).hexdigest()[:24]
