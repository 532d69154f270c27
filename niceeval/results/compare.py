"""Whether one experiment did worse than another, eval by eval."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Literal

from pydantic import Field

from niceeval.model import AttemptResult, Record, UsageError
from niceeval.model.text import count
from niceeval.results.estimators import Interval, difference_interval, mean, mean_interval
from niceeval.results.floors import Floors, check_floors
from niceeval.results.measures import (
    Measure,
    cost_of,
    duration_of,
    gather,
    known,
    score_of,
    soft_scores_among,
    tokens_of,
)
from niceeval.results.reader import ResultsError, Run
from niceeval.results.statistics import Tally, tallies
from niceeval.results.summary import Summary

MAX_UNPAIRED = 0.2
"""The share of evals that errors may take out of a comparison."""

Verdict = Literal["better", "worse", "no_clear_difference", "too_little_data", "incomplete"]
_Pairs = list[tuple[list[AttemptResult], list[AttemptResult]]]


class Side:
    """One side of a comparison: one experiment of one run.

    Args:
        summary: The run's summary.
        experiment: The experiment's id. It may be left out if the run has only one.
        notices: Warnings about the run, to repeat in the comparison's `notes`.
        partial: The run stands in for a full one. As the baseline, it must then have all of B's evals.
        run: The stored run, for what a summary does not hold, such as the cases. None for a summary file.

    Raises:
        ResultsError: The run has no such experiment, or has several and none is named.
    """

    def __init__(
        self,
        summary: Summary,
        experiment: str | None = None,
        notices: Sequence[str] = (),
        *,
        partial: bool = False,
        run: Run | None = None,
    ) -> None:
        found = [item for item in summary.experiments if experiment in (None, item.id)]
        if len(found) != 1:
            ids = ", ".join(item.id for item in summary.experiments) or "none"
            problem = "needs an experiment's id" if experiment is None else f"has no experiment {experiment}"
            raise ResultsError(f"Run {summary.run_id} {problem}. It has: {ids}.")
        self.summary = summary
        self.notices = notices
        self.partial = partial
        self.run = run
        self.experiment = found[0]
        self.results = [result for result in summary.results if result.experiment == self.experiment.id]


class SideInfo(Record):
    run_id: str
    experiment: str
    agent: str | None = None
    model: str | None = None
    started_at: datetime
    errored: int = 0
    timed_out: int = 0
    """The errored attempts that ran out of time, which the comparison counts as failed."""


class Change(Record):
    """How a figure differs between the sides, as its mean over the evals that have it on both."""

    a: float
    b: float
    difference: float
    """B minus A."""
    interval: Interval | None
    """The interval of the difference. Except for the pass rate, it needs two evals."""
    evals: int


class Flip(Record):
    """An eval whose share of passes changed. Errored attempts are not counted, except timeouts."""

    id: str
    a_passed: int
    a_attempts: int
    b_passed: int
    b_attempts: int
    difference: float


class Comparison(Record):
    """The result of `compare`: how experiment B did against the baseline A, eval by eval."""

    format: str = "niceeval.comparison"
    format_version: int = 1
    a: SideInfo
    b: SideInfo
    max_drop: float
    verdict: Verdict
    """"better", "worse", "no_clear_difference", "too_little_data" or "incomplete"."""
    conclusion: str
    """The verdict and its reason, in words."""
    exit_code: int
    """1 if any eval is `broken`; else 3 if there are `gaps`; else 1 if B is clearly worse by more than
    `max_drop`; else 0."""
    pairs: int
    """The evals that both sides passed or failed at least once. Every figure is over these."""
    pass_rate: Change | None = None
    regressed: list[Flip] = Field(default_factory=list)
    """The evals that did worse in B, with the largest change first."""
    improved: list[Flip] = Field(default_factory=list)
    broken: list[str] = Field(default_factory=list)
    """Evals with a `pass_rate` of their own, which A met and B missed."""
    edited: list[str] = Field(default_factory=list)
    """Evals whose code or case differs between the sides. They still count in every figure."""
    duration_ms: Change | None = None
    tokens: Change | None = None
    cost_usd: Change | None = None
    user_cost_usd: Change | None = None
    """What the simulated user cost."""
    score: Change | None = None
    metrics: dict[str, Change] = Field(default_factory=dict)
    metric_units: dict[str, str] = Field(default_factory=dict)
    soft_scores: dict[str, Change] = Field(default_factory=dict)
    only_a: list[str] = Field(default_factory=list)
    """Evals of A that B left out, skipped or never started."""
    only_b: list[str] = Field(default_factory=list)
    unpaired: list[str] = Field(default_factory=list)
    """Evals of both for which one side has only errors, or which A never started."""
    gaps: list[str] = Field(default_factory=list)
    """Each reason why there is no full verdict."""
    notes: list[str] = Field(default_factory=list)


def compare(a: Side, b: Side, max_drop: float = 0.0) -> Comparison:
    """Compares B with the baseline A, on the evals that both passed or failed at least once.

    The verdict is "incomplete" if B lacks some of A's evals, if errors take out over a fifth of the shared
    ones, or if errored attempts could hide a drop. An attempt that ran out of time counts as failed.
    B is "worse" if it misses an eval's own `pass_rate` that A met, whatever the other evals did.

    Args:
        a: The baseline.
        b: The side to judge.
        max_drop: The fall in pass rate to accept, from 0 to 1. Any other number raises `UsageError`.
    """
    if not 0 <= max_drop <= 1:
        raise UsageError(
            f"--max-drop is a share from 0 to 1, not {max_drop:g}. To allow 5 points, give 0.05."
        )
    results_a, results_b = _timeouts_as_failures(a), _timeouts_as_failures(b)
    in_a, in_b = tallies(results_a), tallies(results_b)
    in_a |= {key: Tally() for key, _ in a.experiment.unstarted_attempts if key not in in_a}
    shared = [key for key in in_a if key in in_b]
    paired = {key: (_judged(in_a[key]), _judged(in_b[key])) for key in shared}
    paired = {key: both for key, both in paired.items() if both[0].attempts and both[1].attempts}
    rates = [(left.share(_exits_early(a)), right.share(_exits_early(b))) for left, right in paired.values()]
    pass_rate = _change(rates, difference_interval)
    flips = [
        _flip(key, *both, after - before)
        for (key, both), (before, after) in zip(paired.items(), rates, strict=True)
        if before != after
    ]
    only_a = [key for key in in_a if key not in in_b]
    only_b = [key for key in in_b if key not in in_a]
    unpaired = [key for key in shared if key not in paired]
    floors = check_floors(a.experiment, in_a, b.experiment, in_b)
    edited = _edited(a, b)

    gaps = [f"B lacks {len(only_a):,} of A's {count(len(in_a), 'eval')}"] if only_a else []
    if a.partial and only_b:
        gaps.append(f"A is no full run, and lacks {len(only_b):,} of B's {count(len(in_b), 'eval')}")
    if not shared:
        gaps.append("the two sides have no eval in common")
    elif len(unpaired) > MAX_UNPAIRED * len(shared):
        gaps.append(
            f"errors or unstarted attempts leave {len(paired):,} of {count(len(shared), 'eval')} to compare"
        )
    elif not _fell(pass_rate, max_drop):
        at_worst = [
            (_at_best(in_a[key]).share(_exits_early(a)), in_b[key].share(_exits_early(b))) for key in shared
        ]
        if _fell(_change(at_worst, difference_interval), max_drop):
            gaps.append("the attempts that errored could hide a drop")
    if floors.unknown:
        gaps.append(
            f"errors could hide that B misses the own pass rate of {count(len(floors.unknown), 'eval')}"
        )
    verdict, conclusion = _conclude(pass_rate, max_drop, gaps)
    if floors.broken:
        overall = f" {conclusion}" if gaps or verdict == "worse" else ""
        verdict = "worse"
        conclusion = (
            f"B misses the own pass rate of {count(len(floors.broken), 'eval')}, which A met.{overall}"
        )
    if edited:
        conclusion += f" With {count(len(edited), 'eval')} edited, a change may not be the agent's."

    left, right = _judged_attempts(results_a), _judged_attempts(results_b)
    pairs = [(left[key], right[key]) for key in paired]
    return Comparison(
        a=_info(a),
        b=_info(b),
        max_drop=max_drop,
        verdict=verdict,
        conclusion=conclusion,
        exit_code=1 if floors.broken else 3 if gaps else int(_fell(pass_rate, max_drop)),
        pairs=len(pairs),
        pass_rate=pass_rate,
        regressed=sorted((flip for flip in flips if flip.difference < 0), key=lambda flip: flip.difference),
        improved=sorted((flip for flip in flips if flip.difference > 0), key=lambda flip: -flip.difference),
        broken=floors.broken,
        edited=edited,
        duration_ms=_measured(pairs, duration_of),
        tokens=_measured(pairs, tokens_of),
        cost_usd=_measured(pairs, cost_of),
        user_cost_usd=_measured(pairs, lambda each: each.user_cost_usd if each.user_cost_complete else None),
        score=_measured(pairs, score_of),
        metrics=_measured_by_name(pairs, lambda result: result.metrics),
        metric_units=a.experiment.statistics.metric_units | b.experiment.statistics.metric_units,
        soft_scores=_measured_by_name(pairs, soft_scores_among(each for a, b in pairs for each in (*a, *b))),
        only_a=only_a,
        only_b=only_b,
        unpaired=unpaired,
        gaps=gaps,
        notes=_notes(a, b, floors),
    )


def _timeouts_as_failures(side: Side) -> list[AttemptResult]:
    """Leaving timeouts out would favour an agent that never finishes what it cannot solve."""
    return [
        each.model_copy(update={"outcome": "failed"}) if each.error_kind == "timeout" else each
        for each in side.results
    ]


def _digests(side: Side) -> dict[str, str]:
    return {each.id: each.eval_digest for each in side.results if each.eval_digest}


def _edited(a: Side, b: Side) -> list[str]:
    in_b = _digests(b)
    return [key for key, digest in _digests(a).items() if in_b.get(key, digest) != digest]


def _exits_early(side: Side) -> bool:
    return side.experiment.early_exit


def _judged(tally: Tally) -> Tally:
    return Tally(tally.passed, tally.failed)


def _at_best(tally: Tally) -> Tally:
    """The tally as if every attempt that errored or never started had passed."""
    return Tally(tally.passed + tally.errored, tally.failed) if tally.attempts else Tally(passed=1)


def _judged_attempts(results: list[AttemptResult]) -> dict[str, list[AttemptResult]]:
    found: dict[str, list[AttemptResult]] = {}
    for result in results:
        if result.outcome in ("passed", "failed"):
            found.setdefault(result.id, []).append(result)
    return found


def _flip(eval_id: str, a: Tally, b: Tally, difference: float) -> Flip:
    return Flip(
        id=eval_id,
        a_passed=a.passed,
        a_attempts=a.attempts,
        b_passed=b.passed,
        b_attempts=b.attempts,
        difference=difference,
    )


def _change(
    values: list[tuple[float, float]], interval: Callable[[list[float]], Interval | None] = mean_interval
) -> Change | None:
    if not values:
        return None
    differences = [after - before for before, after in values]
    a, b = map(mean, zip(*values, strict=True))
    return Change(a=a, b=b, difference=b - a, interval=interval(differences), evals=len(values))


def _measured(pairs: _Pairs, measure: Measure) -> Change | None:
    values = ((known(map(measure, left)), known(map(measure, right))) for left, right in pairs)
    return _change([(mean(before), mean(after)) for before, after in values if before and after])


def _measured_by_name(
    pairs: _Pairs, measures: Callable[[AttemptResult], Mapping[str, float | None]]
) -> dict[str, Change]:
    values: dict[str, list[tuple[float, float]]] = {}
    for left, right in pairs:
        in_a, in_b = gather(map(measures, left)), gather(map(measures, right))
        for name in in_a:
            if (before := known(in_a[name])) and (after := known(in_b.get(name, ()))):
                values.setdefault(name, []).append((mean(before), mean(after)))
    return {name: change for name, each in values.items() if (change := _change(each))}


def _fell(pass_rate: Change | None, by: float) -> bool:
    """Whether the pass rate's whole interval shows a fall of more than `by`."""
    return bool(pass_rate and pass_rate.interval and pass_rate.interval.high < -by)


def _conclude(pass_rate: Change | None, max_drop: float, gaps: list[str]) -> tuple[Verdict, str]:
    if gaps or not pass_rate or not pass_rate.interval:
        worse = " On the evals that can be compared, B is worse." if _fell(pass_rate, 0) else ""
        return "incomplete", f"No full verdict: {'; '.join(gaps)}.{worse}"
    low, high = pass_rate.interval.low, pass_rate.interval.high
    by = f"by {_points(abs(pass_rate.difference))}"
    if high < 0:
        clearly = "clearly" if high < -max_drop else "but not clearly"
        allowance = f", {clearly} more than the {_points(max_drop)} allowed" if max_drop else ""
        return "worse", f"B is worse than A, {by}{allowance}."
    if low > 0:
        return "better", f"B is better than A, {by}."
    if difference_interval([-1.0] * pass_rate.evals).high >= -max_drop:
        return "too_little_data", (
            f"Too little data to tell: with {count(pass_rate.evals, 'eval')}, "
            "not even a fall from 100% to 0% would fail this comparison. Add evals."
        )
    return "no_clear_difference", (
        f"No clear difference. With {count(pass_rate.evals, 'eval')} there is too little data to rule out "
        f"that B is up to {_points(-low)} worse or {_points(high)} better."
    )


def _points(share: float) -> str:
    points = f"{share * 100:.3g}"
    return "1 point" if points == "1" else f"{points} points"


def _info(side: Side) -> SideInfo:
    return SideInfo(
        run_id=side.summary.run_id,
        experiment=side.experiment.id,
        agent=side.experiment.agent,
        model=side.experiment.model,
        started_at=side.summary.started_at,
        errored=side.experiment.errored,
        timed_out=sum(each.error_kind == "timeout" for each in side.results),
    )


def _user_models(side: Side) -> str:
    return ", ".join(sorted({each.user_model for each in side.results if each.user_model})) or "no model"


def _notes(a: Side, b: Side, floors: Floors) -> list[str]:
    notes = []
    if _info(a) == _info(b):
        notes.append("A and B are the same results. To compare two runs, name one as RUN:EXPERIMENT.")
    for name, side, other in (("A", a, b), ("B", b, a)):
        notes += (f"{name}'s run: {notice}" for notice in side.notices)
        if timed_out := _info(side).timed_out:
            notes.append(f"Counted as failed in {name}: {count(timed_out, 'attempt')} that ran out of time.")
        if errored := side.experiment.errored - timed_out:
            notes.append(f"Left out of {name}: {count(errored, 'attempt')} that errored.")
        if unstarted := side.experiment.unstarted:
            notes.append(f"{name} never started {count(unstarted, 'attempt')}.")
        if reused := side.experiment.statistics.reused:
            notes.append(f"{name} reuses {count(reused, 'attempt')} from an earlier run.")
        if _exits_early(side) and (runs := side.experiment.runs) > (
            other.experiment.runs if _exits_early(other) else 1
        ):
            notes.append(f"Early exit favours {name}: one pass in {runs:,} attempts settles an eval.")
        if side.summary.strict and not other.summary.strict:
            notes.append(f"Only {name} ran with --strict.")
        if side.results and not _digests(side) and _digests(other):
            notes.append(f"{name} is from an earlier niceeval, so changes to the evals cannot be seen.")
    if (user_a := _user_models(a)) != (user_b := _user_models(b)):
        notes.append(
            f"The simulated user was {user_a} in A and {user_b} in B, which may explain a difference."
        )
    if missed := len(floors.never_met):
        notes.append(f"B misses the own pass rate of {count(missed, 'eval')}, which A lacks or misses too.")
    return notes
