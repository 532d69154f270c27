"""What an experiment's attempts say about its agent. Skipped attempts count in none of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from math import ceil, fsum

from pydantic import Field

from niceeval.model import AttemptResult, Record
from niceeval.model.text import count
from niceeval.results.estimators import Interval, mean, pass_at_k, pass_hat_k, rate_interval
from niceeval.results.measures import (
    cost_of,
    duration_of,
    gather,
    known,
    score_of,
    soft_scores_among,
    tokens_of,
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


def describe(results: Sequence[AttemptResult], *, early_exit: bool) -> Statistics:
    """The statistics of one experiment's attempts."""
    counted = [result for result in results if result.outcome != "skipped"]
    if not counted:
        return Statistics()
    attempts = len(counted)
    by_eval = tallies(counted)
    rates = [tally.share(early_exit) for tally in by_eval.values()]
    pass_k, withheld = ([], "early exit cuts attempts short") if early_exit else _pass_k(by_eval.values())
    durations = sorted(known(map(duration_of, counted)))
    metrics = gather(result.metrics for result in counted)
    soft_scores = gather(map(soft_scores_among(counted), counted))
    return Statistics(
        pass_rate=mean(rates),
        interval=rate_interval(rates),
        evals=len(by_eval),
        attempts=attempts,
        pass_k=pass_k,
        pass_k_withheld=withheld,
        flaky=[
            FlakyEval(id=key, passed=tally.passed, attempts=tally.attempts)
            for key, tally in by_eval.items()
            if tally.passed and tally.failed
        ],
        passes_per_dollar=_passes_per_dollar(counted),
        duration_ms=_mean(durations, attempts),
        median_duration_ms=_percentile(durations, 0.5),
        p95_duration_ms=_percentile(durations, 0.95),
        tokens=_mean(map(tokens_of, counted), attempts),
        cost_usd=_mean(map(cost_of, counted), attempts),
        score=_mean(map(score_of, counted), attempts),
        max_score=_mean((result.max_score for result in counted if result.score is not None), attempts),
        metrics={name: _mean(values, attempts) for name, values in metrics.items()},
        metric_units={name: unit for item in counted for name, unit in (item.metric_units or {}).items()},
        soft_scores={name: _mean(values, len(values)) for name, values in soft_scores.items()},
        reused=sum(result.reused_from is not None for result in counted),
    )


def _mean(values: Iterable[float | None], of: int) -> Mean:
    found = known(values)
    return Mean(value=mean(found) if found else None, covers=len(found), of=of)


def _percentile(ordered: list[float], share: float) -> float | None:
    """Interpolates between the two nearest values."""
    if not ordered:
        return None
    place = share * (len(ordered) - 1)
    below, above = ordered[int(place)], ordered[ceil(place)]
    return below + (above - below) * (place % 1)


def _passes_per_dollar(results: list[AttemptResult]) -> Mean:
    costs = known(map(cost_of, results))
    passes = len(known(cost_of(result) for result in results if result.outcome == "passed"))
    spent = round(fsum(costs), 12)
    return Mean(value=passes / spent if spent > 0 else None, covers=len(costs), of=len(results))


def _pass_k(evals: Collection[Tally]) -> tuple[list[PassK], str | None]:
    alike = Counter((tally.attempts, tally.passed) for tally in evals)
    fewest, most = min(alike)[0], max(alike)[0]
    found = [
        PassK(
            k=k,
            pass_at_k=fsum(pass_at_k(*counts, k) * n for counts, n in alike.items()) / len(evals),
            pass_hat_k=fsum(pass_hat_k(*counts, k) * n for counts, n in alike.items()) / len(evals),
        )
        for k in (*(k for k in _USUAL_K if k < fewest), fewest)
    ]
    return found, f"an eval has only {count(fewest, 'attempt')}" if fewest < most else None
