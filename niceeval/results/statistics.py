"""What an experiment's attempts say about its agent. Skipped attempts count in none of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from math import ceil, fsum
from typing import NamedTuple

from pydantic import Field

from niceeval.model import AttemptResult, Record
from niceeval.model.text import count
from niceeval.results.estimators import Interval, mean, pass_at_k, pass_hat_k, rate_interval
from niceeval.results.measures import (
    JudgeLine,
    bears_on_scores,
    cost_of,
    duration_of,
    gather,
    known,
    questions_of,
    score_of,
    soft_scores_of,
    tokens_of,
    varied_lines,
)

_USUAL_K = (*range(1, 11), 20, 50, 100)


class Mean(Record):
    """A mean over the attempts for which the figure is known."""

    value: float | None = None
    """None when it covers no attempt."""
    covers: int = 0
    of: int = 0
    """How many attempts it would cover if nothing were missing."""


class PassK(Record):
    k: int
    pass_at_k: float
    """The chance that at least one of k attempts at an eval passes."""
    pass_hat_k: float
    """pass^k: the chance that all k pass."""


class FlakyEval(Record):
    id: str
    passed: int
    attempts: int


class Statistics(Record):
    """The figures of one experiment. Skipped attempts count in none; errored ones have not passed."""

    pass_rate: float | None = None
    """The mean over evals of each one's share of passes. None if every attempt was skipped."""
    interval: Interval | None = None
    """The interval of the pass rate, with the eval as the unit."""
    evals: int = 0
    attempts: int = 0
    pass_k: list[PassK] = Field(default_factory=list)
    """pass@k and pass^k by rising k, up to the fewest attempts that any eval has."""
    pass_k_withheld: str | None = None
    """Why `pass_k` is empty, or stops short of the attempts that some evals have."""
    flaky: list[FlakyEval] = Field(default_factory=list)
    """Evals that both passed and failed. An error alone does not make one flaky."""
    passes_per_dollar: Mean = Field(default_factory=Mean)
    """Passes per dollar, over the attempts whose cost is known. It has no value if they were free."""
    duration_ms: Mean = Field(default_factory=Mean)
    median_duration_ms: float | None = None
    p95_duration_ms: float | None = None
    tokens: Mean = Field(default_factory=Mean)
    cost_usd: Mean = Field(default_factory=Mean)
    score: Mean = Field(default_factory=Mean)
    max_score: Mean = Field(default_factory=Mean)
    metrics: dict[str, Mean] = Field(default_factory=dict)
    metric_units: dict[str, str] = Field(default_factory=dict)
    soft_scores: dict[str, Mean] = Field(default_factory=dict)
    """The mean score of each soft assertion and judge, by label or name."""
    reused: int = 0
    """Attempts that an earlier run paid for."""


@dataclass(slots=True)
class Tally:
    """How many of one eval's attempts passed, failed and errored."""

    passed: int = 0
    failed: int = 0
    errored: int = 0

    @property
    def attempts(self) -> int:
        return self.passed + self.failed + self.errored

    def share(self, early_exit: bool) -> float:
        return float(self.passed > 0) if early_exit else self.passed / self.attempts


def tallies(results: Iterable[AttemptResult]) -> dict[str, Tally]:
    """One experiment's tallies, by eval id. An eval that was only ever skipped is left out."""
    found: dict[str, Tally] = {}
    for result in results:
        if (outcome := result.outcome) != "skipped":
            tally = found.get(result.id) or found.setdefault(result.id, Tally())
            setattr(tally, outcome, getattr(tally, outcome) + 1)
    return found


def shares(results: Sequence[AttemptResult], *, early_exit: bool) -> dict[str, float]:
    """Each eval's share of passes. An errored attempt has not passed; a skipped one does not count."""
    return {key: tally.share(early_exit) for key, tally in tallies(results).items()}


class _Scores(NamedTuple):
    values: dict[str, list[float | None]]
    complete: Counter[str]
    """How many of each name's values are of attempts that did not error."""
    families: set[tuple[str, str]]
    """Each name, with each family of evals that has it."""


def _family(result: AttemptResult) -> str:
    """What all cases of an eval have in common: its file and function or, in a folder, less."""
    return "/".join(result.id.split("/", 2)[:2])


class Measured:
    """What the statistics need of all the attempts at some evals. A list has only the known values."""

    def __init__(self, results: Sequence[AttemptResult]) -> None:
        counted = [result for result in results if result.outcome != "skipped"]
        by_eval = tallies(counted)
        self.attempts = len(counted)
        self.alike = Counter((tally.attempts, tally.passed) for tally in by_eval.values())
        """How many evals have each number of attempts and of passes."""
        self.flaky = [
            FlakyEval(id=key, passed=tally.passed, attempts=tally.attempts)
            for key, tally in by_eval.items()
            if tally.passed and tally.failed
        ]
        self.durations = sorted(known(map(duration_of, counted)))
        self.tokens = known(map(tokens_of, counted))
        self.costs = known(map(cost_of, counted))
        self.priced_passes = len(known(cost_of(result) for result in counted if result.outcome == "passed"))
        self.scores = known(map(score_of, counted))
        self.max_scores = known(result.max_score for result in counted if result.score is not None)
        self.metrics = gather(result.metrics for result in counted)
        self.units = {name: unit for item in counted for name, unit in (item.metric_units or {}).items()}
        self.reused = sum(result.reused_from is not None for result in counted)
        self.errored = Counter(_family(result) for result in counted if result.outcome == "errored")
        self._scored = [result for result in counted if any(map(bears_on_scores, result.assertions))]
        self.questions = questions_of(self._scored)
        self._soft_scores: dict[frozenset[JudgeLine], _Scores] = {}

    def soft_scores(self, varied: frozenset[JudgeLine]) -> _Scores:
        """The scores by name. A name depends on what the other evals were asked."""
        if varied not in self._soft_scores:
            found = [(soft_scores_of(varied, result), result) for result in self._scored]
            self._soft_scores[varied] = _Scores(
                gather(scores for scores, _ in found),
                Counter(name for scores, result in found if result.outcome != "errored" for name in scores),
                {(name, _family(result)) for scores, result in found for name in scores},
            )
        return self._soft_scores[varied]


def describe(results: Sequence[AttemptResult], *, early_exit: bool) -> Statistics:
    """The statistics of one experiment's attempts."""
    return combine([Measured(results)], early_exit=early_exit)


def combine(parts: Sequence[Measured], *, early_exit: bool) -> Statistics:
    """The statistics of one experiment, each of whose evals is in one of the parts."""
    if not (attempts := sum(part.attempts for part in parts)):
        return Statistics()
    alike: Counter[tuple[int, int]] = Counter()
    for part in parts:
        alike.update(part.alike)
    rates: list[float] = []
    for (tried, passed), evals in alike.items():
        rates += [Tally(passed, tried - passed).share(early_exit)] * evals
    pass_k, withheld = ([], "early exit cuts attempts short") if early_exit else _pass_k(alike)
    durations = sorted(_joined(part.durations for part in parts))
    costs = _joined(part.costs for part in parts)
    passes, spent = sum(part.priced_passes for part in parts), round(fsum(costs), 12)
    metrics = _by_name(part.metrics for part in parts)
    return Statistics(
        pass_rate=mean(rates),
        interval=rate_interval(rates),
        evals=len(rates),
        attempts=attempts,
        pass_k=pass_k,
        pass_k_withheld=withheld,
        flaky=[each for part in parts for each in part.flaky],
        passes_per_dollar=Mean(value=passes / spent if spent > 0 else None, covers=len(costs), of=attempts),
        duration_ms=_mean(durations, attempts),
        median_duration_ms=_percentile(durations, 0.5),
        p95_duration_ms=_percentile(durations, 0.95),
        tokens=_mean(_joined(part.tokens for part in parts), attempts),
        cost_usd=_mean(costs, attempts),
        score=_mean(_joined(part.scores for part in parts), attempts),
        max_score=_mean(_joined(part.max_scores for part in parts), attempts),
        metrics={name: _mean(known(values), attempts) for name, values in metrics.items()},
        metric_units={name: unit for part in parts for name, unit in part.units.items()},
        soft_scores=_soft_means(parts),
        reused=sum(part.reused for part in parts),
    )


def _soft_means(parts: Sequence[Measured]) -> dict[str, Mean]:
    """An eval need not have every score. But an errored attempt might have gone on to any of its family's."""
    varied = varied_lines(part.questions for part in parts)
    scores = [part.soft_scores(varied) for part in parts]
    errored: Counter[str] = Counter()
    expected: Counter[str] = Counter()
    for part, each in zip(parts, scores, strict=True):
        errored.update(part.errored)
        expected.update(each.complete)
    for name, family in {pair for each in scores for pair in each.families}:
        expected[name] += errored[family]
    values = _by_name(each.values for each in scores)
    return {name: _mean(known(values[name]), expected[name]) for name in values}


def _joined(parts: Iterable[list[float]]) -> list[float]:
    return list(chain.from_iterable(parts))


def _by_name(parts: Iterable[Mapping[str, list[float | None]]]) -> dict[str, list[float | None]]:
    found: dict[str, list[float | None]] = {}
    for part in parts:
        for name, values in part.items():
            found.setdefault(name, []).extend(values)
    return found


def _mean(values: list[float], of: int) -> Mean:
    return Mean(value=mean(values) if values else None, covers=len(values), of=of)


def _percentile(ordered: list[float], share: float) -> float | None:
    """Interpolates between the two nearest values."""
    if not ordered:
        return None
    place = share * (len(ordered) - 1)
    below, above = ordered[int(place)], ordered[ceil(place)]
    return below + (above - below) * (place % 1)


def _pass_k(alike: Counter[tuple[int, int]]) -> tuple[list[PassK], str | None]:
    fewest, most = min(alike)[0], max(alike)[0]
    found = [
        PassK(
            k=k,
            pass_at_k=fsum(pass_at_k(*counts, k) * n for counts, n in alike.items()) / alike.total(),
            pass_hat_k=fsum(pass_hat_k(*counts, k) * n for counts, n in alike.items()) / alike.total(),
        )
        for k in (*(k for k in _USUAL_K if k < fewest), fewest)
    ]
    return found, f"an eval has only {count(fewest, 'attempt')}" if fewest < most else None
