"""Finds stored values that have the right type, but that no run could have written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from niceeval.model import AttemptResult, Evidence, RunInfo, Usage
from niceeval.model.text import show
from niceeval.results.layout import EVIDENCE_FILES
from niceeval.results.measures import LARGEST
from niceeval.results.summary import Summary

MAX_ATTEMPTS = 2_000_000
"""The most attempts that a run may plan. Reading takes time and memory for each, started or not."""

NOT_REPLAYED = frozenset({"logs", "trace", "o11y"})
"""The parts of an attempt's evidence on which no verdict rests."""


def flaw_in_run(info: RunInfo) -> str | None:
    """Returns the first impossible thing in a run's plan, as a phrase for an error, or None."""
    return next(_flaws_in_run(info), None)


def _flaws_in_run(info: RunInfo) -> Iterator[str]:
    if not info.plan:
        yield "it plans no experiment"
    if len({plan.id for plan in info.plan}) < len(info.plan):
        yield "it plans an experiment twice"
    for plan in info.plan:
        if not 1 <= plan.runs <= MAX_ATTEMPTS:
            yield f"runs is {show(plan.runs, 20)} for experiment {plan.id}"
        if len(set(plan.evals)) < len(plan.evals):
            yield f"experiment {plan.id} lists an eval twice"
    if sum(plan.runs * len(plan.evals) for plan in info.plan) > MAX_ATTEMPTS:
        yield f"it plans more than {MAX_ATTEMPTS:,} attempts, which is the most that niceeval reads"
    rates = [rate for plan in info.plan for rate in (plan.pass_rate, plan.max_error_rate)]
    if not all(0 <= rate <= 1 for rate in (*rates, *(item.pass_rate or 0 for item in info.evals))):
        yield "a passRate or maxErrorRate is not between 0 and 1"
    if any(time and time.tzinfo is None for time in (info.started_at, info.completed_at)):
        yield "a time has no zone"
    if not _is_amount(info.duration_ms):
        yield "durationMs is out of range"


def flaw_in_summary(summary: Summary) -> str | None:
    """Returns the first way in which a summary contradicts itself, as a phrase for an error, or None."""
    results = summary.results
    stated = Counter(
        passed=summary.passed, failed=summary.failed, errored=summary.errored, skipped=summary.skipped
    )
    if not results and not summary.experiments:
        return "it has no results"
    if stated != Counter(result.outcome for result in results):
        return "its counts do not match its results"
    if len({result.key for result in results}) < len(results):
        return "it lists an attempt twice"
    planned = Counter({item.id: item.finished for item in summary.experiments})
    if planned and planned != Counter(result.experiment for result in results):
        return "its experiments do not match its results"
    return None if all(map(is_plausible, results)) else "a time, a token count or a cost is out of range"


def count_evidence(evidence: Evidence) -> dict[str, int]:
    """Counts the entries of each file that a verdict may rest on. Empty files are not stored, nor listed."""
    parts = {
        name: getattr(evidence, field) for field, name in EVIDENCE_FILES.items() if field not in NOT_REPLAYED
    }
    return {name: len(part) if isinstance(part, list) else 1 for name, part in parts.items() if part}


def flaw_in_evidence(attempt: AttemptResult, evidence: Evidence) -> str | None:
    """Returns what the evidence has lost since it was stored, as a phrase for an error, or None."""
    found = count_evidence(evidence)
    for name, stored in (attempt.evidence_counts or {}).items():
        if name not in found:
            return f"its {name} is missing or empty"
        if found[name] != stored:
            return f"its {name} has {found[name]:,} readable entries, and had {stored:,}"
    if attempt.evidence_counts is None:
        # Results of 0.1.0 have no counts, so what they lack shows only in what is left.
        if not {turn.turn for turn in evidence.turns} <= {event.turn for event in evidence.events}:
            return f"its {EVIDENCE_FILES['events']} is missing or incomplete"
        in_diff = (each for each in attempt.assertions if each.name.startswith("not_in_diff("))
        if not evidence.diff and any(each.outcome != "passed" for each in in_diff):
            return f"its {EVIDENCE_FILES['diff']} is missing or empty"
    return None


def is_plausible(attempt: AttemptResult) -> bool:
    """Whether the attempt's time, costs and token counts are each unknown or within range."""
    return (
        _is_amount(attempt.duration_ms)
        and _is_amount(attempt.estimated_cost_usd)
        and _is_amount(attempt.judge_cost_usd)
        and _is_usage(attempt.usage)
        and _is_usage(attempt.judge_usage)
        and _is_amount(attempt.user_cost_usd)
        and _is_usage(attempt.user_usage)
    )


def _is_usage(usage: Usage | None) -> bool:
    return usage is None or (_is_amount(usage.total_tokens) and _is_amount(usage.requests))


def _is_amount(value: float | None) -> bool:
    return value is None or 0 <= value < LARGEST
