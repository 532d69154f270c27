"""Compares the stored verdicts with their labels, and then those of another judge or prompt."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from niceeval.calibration.report import Finding, finding_of
from niceeval.calibration.samples import Group, Sample
from niceeval.model import UsageError

Ask = Callable[[list[Sample]], list[Sample]]

# For the other kinds, the criterion is a case's data, such as the expected answer.
_PROMPTED = ("closed_qa", "rubric", "classify")


def findings_of_run(groups: list[Group], ask: Ask | None, prompt: str | None) -> Iterator[Finding]:
    """Yields each group's finding. With `ask`, each judge's is followed by that of a trial on its labels."""
    judges = dict.fromkeys(each.name for each in groups if not each.whole)
    if ask and not judges:
        raise UsageError("No judge's verdict has a label, so there is nothing to try another judge on.")
    if prompt and len(judges) > 1:
        raise UsageError(f"--prompt is for one judge. Choose with --only among: {'; '.join(judges)}")
    for group in groups:
        yield finding_of(group)
        if ask and not group.whole:
            labelled = [_with_prompt(each, prompt) for each in group.samples if each.labelled is not None]
            yield finding_of(replace(group, samples=ask(labelled), partial=True), tried=True)


def findings_of_file(group: Group, ask: Ask, prompt: str | None, *, trial: bool) -> Iterator[Finding]:
    """Yields the finding of the file's scores, asking for those it lacks. A `trial` asks about every row."""
    scored = [each for each in group.samples if each.judged is not None]
    if not trial:
        unscored = [each for each in group.samples if each.judged is None]
        yield finding_of(replace(group, samples=scored + (ask(unscored) if unscored else [])))
        return
    samples = [_with_prompt(each, prompt) for each in group.samples]
    if scored:
        yield finding_of(replace(group, samples=scored))
    yield finding_of(replace(group, samples=ask(samples)), tried=bool(scored))


def _with_prompt(sample: Sample, prompt: str | None) -> Sample:
    if not (prompt and (question := sample.question)):
        return sample
    if question.kind not in _PROMPTED:
        raise UsageError(
            f"--prompt is for {', '.join(_PROMPTED)}, and {sample.name} has a {question.kind} judge."
        )
    return replace(sample, question=question.model_copy(update={"criterion": prompt}))
