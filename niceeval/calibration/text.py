"""A calibration as lines for the terminal."""

from __future__ import annotations

from collections.abc import Iterator

from niceeval.calibration.agreement import Rate
from niceeval.calibration.report import Calibration, Finding
from niceeval.model.text import count, shorten
from niceeval.terminal.figures import dollars, one_line, percent, rate_range, tokens

MAX_LISTED = 10


def lines_of(calibration: Calibration) -> Iterator[str]:
    for at, finding in enumerate(calibration.findings):
        yield from [""] * bool(at)
        yield from map(one_line, _finding(finding))
    usage, cost = calibration.judge_usage, calibration.judge_cost_usd
    if usage or not calibration.judge_cost_complete:
        more = "" if calibration.judge_cost_complete or cost is None else ", or more"
        used = tokens(usage.total_tokens if usage else None)
        yield f"\nThe judge took tokens {used}, cost {dollars(cost)}{more}."


def _finding(finding: Finding) -> Iterator[str]:
    about = ", ".join(filter(None, [finding.experiment, *finding.models]))
    yield ("Tried: " if finding.tried else "") + finding.name + (f"  ({about})" if about else "")
    if finding.agreement:
        yield from _figures(finding)
    if finding.disagreements:
        yield f"  {count(len(finding.disagreements), 'disagreement')}"
    for each in finding.disagreements[:MAX_LISTED]:
        expected = "failed" if each.verdict == "passed" else "passed"
        yield f"    {each.name}: {each.verdict}, and should have {expected}"
        said = (("judge", each.reasoning), ("note", each.note))
        yield from (f"      {who}: {shorten(text, 200)}" for who, text in said if text)
    if (more := len(finding.disagreements) - MAX_LISTED) > 0:
        yield f"    … and {more:,} more, which --json lists"
    if finding.unanswered:
        first = finding.unanswered[0]
        yield f"  No verdict on {len(finding.unanswered):,}, which no figure counts"
        yield f"    {first.name}: {first.reason}"


def _figures(finding: Finding) -> Iterator[str]:
    matrix = finding.matrix
    by_model = f", {finding.model_labelled:,} of them model-labelled" if finding.model_labelled else ""
    yield f"  {finding.labelled:,} of {count(finding.verdicts, 'verdict')} labelled{by_model}"
    yield f"  agreement   {_rate(finding.agreement)}"
    undefined = "undefined, since every verdict and label is the same"
    yield f"  kappa       {undefined if finding.kappa is None else f'{finding.kappa:.2f}'}"
    yield "              should pass  should fail"
    yield f"  passed      {matrix.true_pass:>11,}  {matrix.false_pass:>11,}"
    yield f"  failed      {matrix.false_fail:>11,}  {matrix.true_fail:>11,}"
    if finding.judged_pass_rate:
        yield from _pass_rates(finding)


def _pass_rates(finding: Finding) -> Iterator[str]:
    lacking = "failures" if finding.matrix.true_pass + finding.matrix.false_pass else "passes"
    why = "early exit cuts attempts short" if finding.early_exit else f"label some of its {lacking} too"
    covers = f", of its {count(finding.verdicts, 'verdict')} only" if finding.left_out else ""
    yield f"  pass rate   {_rate(finding.judged_pass_rate)}{covers}"
    corrected = finding.corrected_pass_rate
    yield f"  corrected   {_rate(corrected) + covers if corrected else f'unknown: {why}'}"
    if finding.errored:
        yield f"  errored     {count(finding.errored, 'attempt')}, counted as not passed"
    if finding.left_out:
        yield f"  left out    {count(finding.left_out, 'attempt')} with no verdict from this judge"


def _rate(rate: Rate | None) -> str:
    return f"{percent(rate.value)} ({rate_range(rate.interval)})" if rate else ""
