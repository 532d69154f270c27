"""A run's totals and its verdict, worked out from its plan and its attempts alone."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime

from pydantic import Field

from niceeval.model import AttemptResult, ExperimentInfo, RunInfo
from niceeval.model.outcomes import rare
from niceeval.model.runs import FORMAT, FORMAT_VERSION
from niceeval.model.sampling import Decision, Sampling
from niceeval.model.text import count
from niceeval.results.batches import Batch, Batches
from niceeval.results.statistics import Statistics, combine, shares
from niceeval.results.totals import Totals as Totals
from niceeval.results.totals import add_totals

_ROUNDING = 1e-9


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
    """The eval id and number of each attempt that has no result."""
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
    return summarize_batches(info, Batches(info.plan).extended(attempts))


def summarize_batches(info: RunInfo, batches: Batches) -> Summary:
    """Sums up a run from its batches, which is many times quicker than from its attempts."""
    floors = {item.id: item.pass_rate for item in info.evals if item.pass_rate is not None}
    experiments = [_experiment(info, plan, batches.of[plan.id], floors) for plan in info.plan]
    results = [result for plan in info.plan for batch in batches.of[plan.id] for result in batch.results]
    totals = add_totals(experiments, sum(each.lost for each in info.plan))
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


def _experiment(
    info: RunInfo, plan: ExperimentInfo, batches: list[Batch], floors: dict[str, float]
) -> ExperimentSummary:
    totals = add_totals([batch.totals for batch in batches], plan.lost, plan.lost_spend)
    unstarted = [each for batch in batches for each in batch.unstarted]
    statistics = combine([batch.measured for batch in batches], early_exit=plan.early_exit)
    rate = statistics.pass_rate
    shortfalls = [
        f"{eval_id} passed {share:.0%} of its attempts and needs {floors[eval_id]:.0%}"
        for batch in batches
        if floors and not floors.keys().isdisjoint(batch.evals)
        for eval_id, share in shares(batch.results, early_exit=plan.early_exit).items()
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
