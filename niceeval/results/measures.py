"""The numbers that an attempt has beside its outcome. One that is unknown, even in part, is None."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from niceeval.model import Assertion, AttemptResult
from niceeval.results.estimators import mean

Measure = Callable[[AttemptResult], float | None]
JudgeLine = tuple[str, str]
Questions = dict[JudgeLine, set[frozenset[str]]]
"""For each line that calls a judge, the distinct sets of questions that it asked of one eval."""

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


def duration_of(result: AttemptResult) -> int | None:
    return None if result.error_kind == "interrupted" else result.duration_ms


def was_timed(result: AttemptResult) -> bool:
    """False for a lost try, whose 0 ms was not measured."""
    return result.duration_ms > 0 or result.error_kind != "interrupted"


def tokens_of(result: AttemptResult) -> int | None:
    return result.usage.total_tokens if result.usage and result.usage_complete else None


def cost_of(result: AttemptResult) -> float | None:
    return result.estimated_cost_usd if result.cost_complete else None


def score_of(result: AttemptResult) -> float | None:
    return result.score


def soft_scores_among(results: Iterable[AttemptResult]) -> Callable[[AttemptResult], dict[str, float | None]]:
    """The measure of soft assertions, judges and `t.score`s by label or name, over these attempts."""
    return partial(soft_scores_of, varied_lines([questions_of(results)]))


def soft_scores_of(varied: frozenset[JudgeLine], result: AttemptResult) -> dict[str, float | None]:
    return scores_by_name(filter(_is_averaged, result.assertions), partial(_score_name, varied))


def score_names_among(results: Iterable[AttemptResult]) -> Callable[[Assertion], str]:
    """The name under which an assertion's score is averaged over these attempts.

    A judge's name holds its question. Where one line asks different evals different questions, as it does
    over a dataset, its unlabelled scores go under the judge's kind alone, and so give one mean.
    """
    return partial(_score_name, varied_lines([questions_of(results)]))


def questions_of(results: Iterable[AttemptResult]) -> Questions:
    asked: dict[JudgeLine, dict[str, set[str]]] = {}
    for result in results:
        for item in result.assertions:
            if line := _judge_line(item):
                asked.setdefault(line, {}).setdefault(result.id, set()).add(item.name)
    return {line: set(map(frozenset, by_eval.values())) for line, by_eval in asked.items()}


def varied_lines(parts: Iterable[Questions]) -> frozenset[JudgeLine]:
    """The lines that ask different evals different questions. No eval may be in two parts."""
    first: Questions = {}
    return frozenset(
        line
        for part in parts
        for line, asked in part.items()
        if len(asked) > 1 or first.setdefault(line, asked) != asked
    )


def _score_name(varied: frozenset[JudgeLine], item: Assertion) -> str:
    line = _judge_line(item)
    return line[0] if line and line in varied else item.label or item.name


def bears_on_scores(item: Assertion) -> bool:
    """Whether `soft_scores_among` reads the assertion."""
    return _is_averaged(item) or _judge_line(item) is not None


def _is_averaged(item: Assertion) -> bool:
    return item.severity == "soft" or item.judge_call is not None or (item.call or "").startswith("score(")


def _judge_line(item: Assertion) -> JudgeLine | None:
    """The kind and the place of an unlabelled judge call, or None for any other assertion."""
    if item.label or not item.location or not item.name.startswith("judge."):
        return None
    return item.name.partition("(")[0], item.location


def scores_by_name(
    assertions: Iterable[Assertion],
    name_of: Callable[[Assertion], str] = lambda item: item.label or item.name,
) -> dict[str, float | None]:
    """Assertions' scores by label, else by name.

    Those that share one give their mean, if all have a score.
    """
    named: dict[str, list[float | None]] = {}
    for item in assertions:
        score = None if item.outcome == "unavailable" else item.score
        named.setdefault(name_of(item), []).append(score)
    return {name: _mean_of_all(scores) for name, scores in named.items()}


def _mean_of_all(values: list[float | None]) -> float | None:
    found = known(values)
    return mean(found) if len(found) == len(values) else None
