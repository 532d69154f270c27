"""The findings of a calibration, as `--json` prints them."""

from __future__ import annotations

from niceeval.calibration.agreement import Matrix, Pair, Rate, agreement, corrected_rate, judged_rate
from niceeval.calibration.samples import Group
from niceeval.model import Record, Usage
from niceeval.results.labels import PassOrFail


class Disagreement(Record):
    name: str
    verdict: PassOrFail
    reasoning: str
    note: str


class Unanswered(Record):
    name: str
    reason: str


class Finding(Record):
    """How one judge compares with its labels. What a judge gave no verdict on is in no figure."""

    name: str
    experiment: str | None
    models: list[str]
    tried: bool
    """It is the judge or prompt that was tried, and not the stored one."""
    verdicts: int
    labelled: int
    model_labelled: int
    agreement: Rate | None
    kappa: float | None
    matrix: Matrix
    judged_pass_rate: Rate | None
    """For whole attempts, the run's own pass rate."""
    corrected_pass_rate: Rate | None
    errored: int
    """The whole attempts that errored. Both rates count them as not passed."""
    early_exit: bool
    """One pass settles an eval in the pass rate of these whole attempts, so it has no correction."""
    left_out: int
    """The attempts in which the judge was unavailable, or that errored with no verdict from it."""
    disagreements: list[Disagreement]
    unanswered: list[Unanswered]


class Calibration(Record):
    format: str = "niceeval.calibration"
    format_version: int = 1
    run_id: str | None
    findings: list[Finding]
    judge_usage: Usage | None = None
    judge_cost_usd: float | None = None
    judge_cost_complete: bool = True


def finding_of(group: Group, *, tried: bool = False) -> Finding:
    answered = [each for each in group.samples if each.judged is not None]
    labelled = [each for each in answered if each.labelled is not None]
    pairs = [Pair(each.case, bool(each.judged), each.labelled) for each in answered]
    matrix, rated = Matrix.of(pairs), bool(pairs) and not group.partial
    # The attempts that would have followed a false pass were never made.
    early_exit = bool(group.whole and group.whole.early_exit and group.whole.runs > 1)
    return Finding(
        name=group.name,
        experiment=group.experiment,
        models=sorted({each.model for each in group.samples if each.model}),
        tried=tried,
        verdicts=len(answered),
        labelled=len(labelled),
        model_labelled=sum(each.by_model for each in labelled),
        agreement=agreement(pairs),
        kappa=matrix.kappa(),
        matrix=matrix,
        judged_pass_rate=(_run_rate(group) or judged_rate(pairs)) if rated else None,
        corrected_pass_rate=corrected_rate(pairs, group.errored) if rated and not early_exit else None,
        errored=len(group.errored),
        early_exit=early_exit,
        left_out=group.left_out,
        disagreements=[
            Disagreement(
                name=each.name,
                verdict="passed" if each.judged else "failed",
                reasoning=each.reason,
                note=each.note,
            )
            for each in labelled
            if each.judged != each.labelled
        ],
        unanswered=[
            Unanswered(name=each.name, reason=each.reason) for each in group.samples if each.judged is None
        ],
    )


def _run_rate(group: Group) -> Rate | None:
    own = group.whole.statistics if group.whole else None
    if own is None or own.pass_rate is None or own.interval is None:
        return None
    return Rate(value=own.pass_rate, interval=own.interval)
