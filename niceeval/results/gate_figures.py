"""The figures that a gate can name, and what each may be where it was not recorded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from niceeval.model import AttemptResult, UsageError
from niceeval.model.base import hint
from niceeval.model.text import shorten, show
from niceeval.results.measures import (
    Measure,
    cost_of,
    score_names_among,
    score_of,
    scores_by_name,
    soft_scores_among,
    tokens_of,
)


def _unbounded(_: AttemptResult | None) -> None:
    return None


@dataclass(frozen=True, slots=True)
class Figure:
    """A number of an attempt. `least` and `most` take None for an attempt that never started."""

    value: Measure
    least: Callable[[AttemptResult | None], float | None] = _unbounded
    """The least that an unknown value can be, or None if it has no such limit."""
    most: Callable[[AttemptResult | None], float | None] = _unbounded
    spend: bool = False
    """Every attempt has it, so an unknown value on either side is missing evidence."""
    unit: str = ""


def _spend(value: Measure, recorded: Measure, unit: str = "") -> Figure:
    return Figure(value, least=lambda result: (result and recorded(result)) or 0, spend=True, unit=unit)


def _tokens(field: str) -> Figure:
    def recorded(result: AttemptResult) -> float | None:
        return getattr(result.usage, field, None)

    return _spend(lambda result: recorded(result) if result.usage_complete else None, recorded)


_BUILT_IN = {
    "score": Figure(score_of, least=lambda _: 0, most=lambda result: result.max_score if result else None),
    "time": Figure(lambda result: result.duration_ms / 1000, least=lambda _: 0, unit="s"),
    "tokens": _spend(tokens_of, lambda result: result.usage.total_tokens if result.usage else None),
    **{
        name: _tokens(name)
        for name in ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    },
    "cost": _spend(cost_of, lambda result: result.estimated_cost_usd, "$"),
    "judge_cost": _spend(
        lambda result: (result.judge_cost_usd or 0) if result.judge_cost_complete else None,
        lambda result: result.judge_cost_usd,
        "$",
    ),
    "user_cost": _spend(
        lambda result: (result.user_cost_usd or 0) if result.user_cost_complete else None,
        lambda result: result.user_cost_usd,
        "$",
    ),
}


def find_figure(name: str, results: Sequence[AttemptResult]) -> Figure:
    """The figure of that name in these attempts. `score:NAME` and `metric:NAME` tell apart two of one name.

    Raises UsageError if there is none, or more than one.
    """
    name_of, averaged = score_names_among(results), soft_scores_among(results)
    soft = {key for result in results for key in averaged(result)}
    labels = {item.label for result in results for item in result.assertions if item.label}
    metrics = {key for result in results for key in result.metrics}

    def score(key: str, result: AttemptResult) -> float | None:
        return (averaged(result) if key in soft else scores_by_name(result.assertions, name_of)).get(key)

    def metric(key: str, result: AttemptResult) -> float | None:
        return result.metrics.get(key)

    figures = {f"score:{key}": Figure(partial(score, key), lambda _: 0, lambda _: 1) for key in soft | labels}
    figures |= {f"metric:{key}": Figure(partial(metric, key)) for key in metrics}
    built_in = dict(_BUILT_IN)
    if all(result.max_score is None for result in results):
        del built_in["score"]
    if figure := (built_in | figures).get(name):
        return figure
    found = [key for key in (f"score:{name}", f"metric:{name}") if key in figures]
    if len(found) > 1:
        raise UsageError(
            f"{show(name, 200)} is a score and a metric. In the gate, write {' or '.join(found)}."
        )
    if not found:
        names = [shorten(key, 100) for key in (*sorted(soft | labels | metrics), *built_in)]
        advice = "For the pass rate, use --max-drop." if name.startswith("pass") else hint(name, names)
        raise UsageError(f"A gate names {show(name, 200)}, and neither side has such a figure. {advice}")
    return figures[found[0]]
