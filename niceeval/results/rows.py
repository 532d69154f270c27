"""Results as flat rows of plain values, for pandas, CSV or a database. What is unknown is None."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Literal, TypedDict

from niceeval.model import AttemptResult, ErrorKind, Outcome, RunInfo, Usage


class RowKey(TypedDict):
    """Names an attempt, and so joins the three kinds of row."""

    run: str
    experiment: str
    eval_id: str
    attempt: int


class AttemptRow(RowKey):
    """One attempt as a flat dict, for pandas, CSV or a database. What is unknown is None."""

    agent: str | None
    agent_version: str | None
    model: str | None
    commit: str | None
    tags: str
    """The eval's tags, separated by commas."""
    case: str | None
    """The eval's case, as JSON text."""
    outcome: Outcome
    error: str | None
    error_kind: ErrorKind | None
    started_at: datetime | None
    duration_ms: int
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    total_tokens: int | None
    requests: int | None
    usage_complete: bool
    """False when the token counts are missing or are lower bounds."""
    cost_usd: float | None
    cost_complete: bool
    judge_tokens: int | None
    judge_cost_usd: float | None
    judge_cost_complete: bool
    user_model: str | None
    """The model that played the simulated user."""
    user_tokens: int | None
    user_cost_usd: float | None
    user_cost_complete: bool
    score: float | None
    max_score: float | None
    reused_from: str | None


class AssertionRow(RowKey):
    """One assertion as a flat dict. `run`, `experiment`, `eval_id` and `attempt` join it to its attempt."""

    name: str
    label: str | None
    group: str | None
    severity: Literal["gate", "soft"]
    outcome: Literal["passed", "failed", "unavailable"]
    score: float | None
    threshold: float | None
    points: float | None
    optional: bool
    unverified: bool
    location: str | None
    detail: str | None
    expected: str | None
    actual: str | None


class MetricRow(RowKey):
    """One `t.metric` as a flat dict. `run`, `experiment`, `eval_id` and `attempt` join it to its attempt."""

    name: str
    value: float
    unit: str | None


def attempt_rows(
    run: RunInfo, cases: Mapping[str, Any], attempts: Iterable[AttemptResult]
) -> Iterator[AttemptRow]:
    tags = {item.id: ",".join(item.tags) for item in run.evals}
    for result in attempts:
        usage = result.usage or Usage()
        yield {
            **_key(run, result),
            "agent": result.agent,
            "agent_version": result.agent_version,
            "model": result.model,
            "commit": run.git.commit if run.git else None,
            "tags": tags.get(result.id, ""),
            "case": json.dumps(cases[result.id], ensure_ascii=False) if result.id in cases else None,
            "outcome": result.outcome,
            "error": result.error,
            "error_kind": result.error_kind,
            "started_at": result.started_at,
            "duration_ms": result.duration_ms,
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "cache_read_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
            "total_tokens": usage.total_tokens,
            "requests": usage.requests,
            "usage_complete": result.usage_complete and usage.total_tokens is not None,
            "cost_usd": result.estimated_cost_usd,
            "cost_complete": result.cost_complete and result.estimated_cost_usd is not None,
            "judge_tokens": result.judge_usage.total_tokens if result.judge_usage else None,
            "judge_cost_usd": result.judge_cost_usd,
            "judge_cost_complete": result.judge_cost_complete,
            "user_model": result.user_model,
            "user_tokens": result.user_usage.total_tokens if result.user_usage else None,
            "user_cost_usd": result.user_cost_usd,
            "user_cost_complete": result.user_cost_complete,
            "score": result.score,
            "max_score": result.max_score,
            "reused_from": result.reused_from,
        }


def assertion_rows(run: RunInfo, attempts: Iterable[AttemptResult]) -> Iterator[AssertionRow]:
    for result in attempts:
        for item in result.assertions:
            yield {
                **_key(run, result),
                "name": item.name,
                "label": item.label,
                "group": item.group,
                "severity": item.severity,
                "outcome": item.outcome,
                "score": item.score,
                "threshold": item.threshold,
                "points": item.points,
                "optional": item.optional,
                "unverified": item.unverified,
                "location": item.location,
                "detail": item.detail,
                "expected": item.expected,
                "actual": item.actual,
            }


def metric_rows(run: RunInfo, attempts: Iterable[AttemptResult]) -> Iterator[MetricRow]:
    for result in attempts:
        for name, value in result.metrics.items():
            yield {
                **_key(run, result),
                "name": name,
                "value": value,
                "unit": (result.metric_units or {}).get(name),
            }


def _key(run: RunInfo, result: AttemptResult) -> RowKey:
    return {"run": run.id, "experiment": result.experiment, "eval_id": result.id, "attempt": result.attempt}
