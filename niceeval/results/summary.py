"""A run's totals and its verdict, worked out from its plan and its attempts alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from pydantic import Field

from niceeval.model import AttemptResult, ExperimentInfo, Record, RunInfo, Usage
from niceeval.model.outcomes import rare
from niceeval.model.runs import FORMAT, FORMAT_VERSION
from niceeval.model.sampling import Decision, Sampling
from niceeval.model.text import count
from niceeval.model.usage import add_costs, add_usage
from niceeval.results.statistics import Statistics, describe, shares

_ROUNDING = 1e-9


class Totals(Record):
    """The counts of outcomes, and the spend, of some attempts."""

    passed: int = 0
    failed: int = 0
    errored: int = 0
    skipped: int = 0
    unstarted: int = 0
    lost: int = 0
    """Attempts that began and were never stored, as at a kill. With any, each total is a lower bound."""
    usage: Usage | None = None
    estimated_cost_usd: float | None = None
    usage_covers: int = 0
    """How many attempts have all their tokens in `usage`. If that is not all of them, it is a lower bound."""
    cost_covers: int = 0
    """How many attempts have their whole cost in `estimated_cost_usd`."""
    judge_usage: Usage | None = None
    judge_cost_usd: float | None = None
    judge_cost_complete: bool = True
    user_usage: Usage | None = None
    """What simulated users used. Like the judges', it is no part of `usage`."""
    user_cost_usd: float | None = None
    user_cost_complete: bool = True

    @property
    def finished(self) -> int:
        """The number of attempts that have an outcome, skipped ones included."""
        return self.passed + self.failed + self.errored + self.skipped


class ExperimentSummary(Totals):
    """The totals, statistics and verdict of one experiment in a run."""

    id: str
    agent: str | None = None
    model: str | None = None
    runs: int = 1
    early_exit: bool = False
    statistics: Statistics
    required_pass_rate: float = 1.0
    eval_pass_rates: dict[str, float] | None = rare()
    """The `pass_rate` of each eval that has one of its own."""
    shortfalls: list[str] = Field(default_factory=list)
    """Each pass rate that was not reached."""
    gaps: list[str] = Field(default_factory=list)
    """Each reason why there is no full verdict."""
    unstarted_attempts: list[tuple[str, int]] = Field(default_factory=list)
    """The eval id and number of each attempt that never started."""
    left_out: list[str] | None = rare()
    """The evals that `--until-decided` did not need. With any, the figures are those of a sample."""


class Summary(Totals):
    """The totals and verdict of a whole run, with every attempt's result."""

    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    run_id: str = ""
    suite: str = ""
    started_at: datetime
    completed_at: datetime | None = None
    duration_ms: int | None = None
    exit_code: int = 0
    """130 if interrupted; else 3 if there is no full verdict; else 1 if a pass rate fell short; else 0.
    With `--until-decided`, the `decision` takes the place of the pass rates."""
    strict: bool = False
    shard: str | None = rare()
    """Such as "2/8", if the run is one shard. The verdict is then of that share alone."""
    selection: list[str] | None = rare()
    """The arguments that left evals out of the run, if any did."""
    overrides: list[str] | None = rare()
    """The arguments that changed the experiments' model or flags, if any did."""
    sampling: Sampling | None = rare()
    """How the evals were drawn, if the run was made with `--until-decided`."""
    decision: Decision | None = rare()
    """What `--until-decided` concluded and saved."""
    problems: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    experiments: list[ExperimentSummary] = Field(default_factory=list)
    results: list[AttemptResult] = Field(default_factory=list)


def summarize(info: RunInfo, attempts: Iterable[AttemptResult]) -> Summary:
    """Sums up a run. Of two results for one attempt the later counts, since `--resume` repeats some."""
    latest = {attempt.key: attempt for attempt in attempts}
    floors = {item.id: item.pass_rate for item in info.evals if item.pass_rate is not None}
    results: list[AttemptResult] = []
    experiments = []
    for plan in info.plan:
        ran, unstarted = _in_plan_order(plan, latest)
        results += ran
        experiments.append(_experiment(info, plan, ran, unstarted, floors))
    totals = _totals(
        results, sum(item.unstarted for item in experiments), sum(each.lost for each in info.plan)
    )
    lost = (
        f"The totals may lack some of the spend of {count(totals.lost, 'attempt')} that began and got lost."
    )
    return Summary(
        **dict(totals),
        run_id=info.id,
        suite=info.suite,
        started_at=info.started_at,
        completed_at=info.completed_at,
        duration_ms=info.duration_ms,
        exit_code=_exit_code(info, experiments),
        strict=info.settings.strict,
        shard=info.settings.shard,
        selection=info.settings.selection or None,
        overrides=info.settings.overrides or None,
        sampling=info.settings.sampling,
        decision=info.decision,
        problems=info.problems,
        warnings=[*info.warnings, lost] if totals.lost else info.warnings,
        experiments=experiments,
    ).model_copy(update={"results": results})  # Not validated, since some may stand for results on disk.


def _in_plan_order(
    plan: ExperimentInfo, latest: dict[tuple[str, str, int], AttemptResult]
) -> tuple[list[AttemptResult], list[tuple[str, int]]]:
    ran: list[AttemptResult] = []
    unstarted: list[tuple[str, int]] = []
    for eval_id in plan.evals:
        found = {n: latest.get((plan.id, eval_id, n)) for n in range(1, plan.runs + 1)}
        ran += (result for result in found.values() if result)
        if not (plan.early_exit and any(result and result.outcome == "passed" for result in found.values())):
            unstarted += ((eval_id, n) for n, result in found.items() if result is None)
    return ran, unstarted


def _totals(results: Sequence[AttemptResult], unstarted: int, lost: int) -> Totals:
    outcomes = Counter(result.outcome for result in results)
    return Totals(
        passed=outcomes["passed"],
        failed=outcomes["failed"],
        errored=outcomes["errored"],
        skipped=outcomes["skipped"],
        unstarted=unstarted,
        lost=lost,
        usage=add_usage(result.usage for result in results),
        estimated_cost_usd=add_costs(result.estimated_cost_usd for result in results),
        usage_covers=sum(result.usage_complete for result in results),
        cost_covers=sum(result.cost_complete for result in results),
        judge_usage=add_usage(result.judge_usage for result in results),
        judge_cost_usd=add_costs(result.judge_cost_usd for result in results),
        judge_cost_complete=not lost and all(result.judge_cost_complete for result in results),
        user_usage=add_usage(result.user_usage for result in results),
        user_cost_usd=add_costs(result.user_cost_usd for result in results),
        user_cost_complete=not lost and all(result.user_cost_complete for result in results),
    )


def _experiment(
    info: RunInfo,
    plan: ExperimentInfo,
    results: list[AttemptResult],
    unstarted: list[tuple[str, int]],
    floors: dict[str, float],
) -> ExperimentSummary:
    totals = _totals(results, len(unstarted), plan.lost)
    statistics = describe(results, early_exit=plan.early_exit)
    rate = statistics.pass_rate
    shortfalls = [
        f"{eval_id} passed {share:.0%} of its attempts and needs {floors[eval_id]:.0%}"
        for eval_id, share in (shares(results, early_exit=plan.early_exit) if floors else {}).items()
        if share < floors.get(eval_id, 0) - _ROUNDING
    ]
    if rate is not None and rate < plan.pass_rate - _ROUNDING:
        shortfalls.insert(0, f"the pass rate is below the required {plan.pass_rate * 100:g}%")
    gaps = []
    counted = totals.finished - totals.skipped
    if totals.errored > plan.max_error_rate * counted + _ROUNDING:
        gaps.append(f"{totals.errored:,} of {counted:,} attempts errored")
    if unstarted:
        # Some may be in flight, or have been when the run was killed.
        state = "have no result" if info.completed_at is None or plan.lost else "never started"
        gaps.append(f"{len(unstarted):,} of {totals.finished + len(unstarted):,} attempts {state}")
    elif rate is None and not info.settings.shard:
        gaps.append("every attempt was skipped")
    identity = info.adapters.get(plan.id)
    return ExperimentSummary(
        **dict(totals),
        id=plan.id,
        agent=identity.name if identity else None,
        model=plan.model,
        runs=plan.runs,
        early_exit=plan.early_exit,
        statistics=statistics,
        required_pass_rate=plan.pass_rate,
        eval_pass_rates={key: floors[key] for key in (*plan.evals, *(plan.left_out or ())) if key in floors}
        or None,
        shortfalls=shortfalls,
        gaps=gaps,
        unstarted_attempts=unstarted,
        left_out=plan.left_out,
    )


def _exit_code(info: RunInfo, experiments: list[ExperimentSummary]) -> int:
    if info.interrupted:
        return 130
    if info.settings.until_decided:
        return info.decision.exit_code if info.decision and not info.problems else 3
    if info.problems or any(item.gaps for item in experiments):
        return 3
    return 1 if any(item.shortfalls for item in experiments) else 0
