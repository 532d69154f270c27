"""What a run would do, and why."""

from __future__ import annotations

from collections.abc import Iterator

from niceeval.client import AdapterDown
from niceeval.model import AttemptResult, Identity
from niceeval.results import Run
from niceeval.results.journal import is_settled
from niceeval.runner.cache import Cache
from niceeval.runner.executor import Executor
from niceeval.runner.notifier import Notifier
from niceeval.runner.plan import Job, Plan, PlannedExperiment


async def describe_agents(plan: Plan, executor: Executor) -> dict[PlannedExperiment, Identity | AdapterDown]:
    """Starts and stops each adapter, since only an adapter can say its version."""
    found: dict[PlannedExperiment, Identity | AdapterDown] = {}
    await executor.open("", Notifier())
    try:
        for experiment in plan.experiments:
            try:
                found[experiment] = await executor.describe(experiment)
            except AdapterDown as error:
                found[experiment] = error
    finally:
        await executor.close()
    return found


def forecast(
    experiment: PlannedExperiment,
    cache: Cache | None,
    agent: Identity | AdapterDown | None,
    resumed: Run | None,
) -> Iterator[tuple[Job, bool, str]]:
    """Each attempt, whether it would run, and why."""
    have: dict[tuple[str, str, int], tuple[str, AttemptResult]] = {}
    reasons: dict[tuple[str, str, int], str] = {}
    if cache and isinstance(agent, Identity):
        found, missing = cache.find(experiment, agent)
        have = {job.key: (run.id, result) for job, (run, result) in found.items()}
        reasons = {job.key: reason for job, reason in missing.items()}
    if resumed:
        have |= {result.key: (resumed.id, result) for result in resumed.attempts if is_settled(result)}
    usual = (
        "the adapter does not answer" if isinstance(agent, AdapterDown) else "unfinished" if resumed else ""
    )
    for chain in experiment.chains():
        settled = any(job.key in have and have[job.key][1].outcome == "passed" for job in chain)
        for job in chain:
            if job.key in have:
                yield job, False, f"{have[job.key][1].outcome} in {have[job.key][0]}"
            elif settled:
                yield job, False, "another attempt has passed"
            else:
                yield (
                    job,
                    True,
                    reasons.get(job.key, usual) if job is chain[0] else "unless one passes before it",
                )
