"""The numbers that an attempt has beside its outcome. One that is unknown, even in part, is None."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from niceeval.model import Assertion, AttemptResult
from niceeval.results.estimators import mean

Measure = Callable[[AttemptResult], float | None]

# Keeps out NaN, the infinities, and numbers whose squares would overflow.
LARGEST = 1e100


def known(values: Iterable[float | None]) -> list[float]:
    """The values that are neither None nor too large to compute with."""
    return [value for value in values if value is not None and -LARGEST < value < LARGEST]


def gather(attempts: Iterable[Mapping[str, float | None]]) -> dict[str, list[float | None]]:
    """Each name's values, from the attempts that have the name."""
    found: dict[str, list[float | None]] = {}
    for values in attempts:
        for name, value in values.items():
            found.setdefault(name, []).append(value)
    return found


def duration_of(result: AttemptResult) -> int:
    return result.duration_ms


def tokens_of(result: AttemptResult) -> int | None:
    return result.usage.total_tokens if result.usage and result.usage_complete else None


def cost_of(result: AttemptResult) -> float | None:
    return result.estimated_cost_usd if result.cost_complete else None


def score_of(result: AttemptResult) -> float | None:
    return result.score


def soft_scores_of(result: AttemptResult) -> dict[str, float | None]:
    """The scores of an attempt's soft assertions and of all its judges, by label or name."""
    return scores_by_name(
        item for item in result.assertions if item.severity == "soft" or item.judge_call is not None
    )


def scores_by_name(assertions: Iterable[Assertion]) -> dict[str, float | None]:
    """Assertions' scores by label, else by name.

    Those that share one give their mean, if all have a score.
    """
    named: dict[str, list[float | None]] = {}
    for item in assertions:
        score = None if item.outcome == "unavailable" else item.score
        named.setdefault(item.label or item.name, []).append(score)
    return {name: _mean_of_all(scores) for name, scores in named.items()}


def _mean_of_all(values: list[float | None]) -> float | None:
    found = known(values)
    return mean(found) if len(found) == len(values) else None
