"""Decides when each attempt runs, and whether it runs again."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Iterator
from contextlib import suppress

from niceeval.client import AdapterDown, Busy
from niceeval.model import AttemptResult, Endpoint, Identity, Launch, Spend
from niceeval.model.usage import add_costs, add_usage
from niceeval.runner.budget import Budget
from niceeval.runner.executor import Executor, Try, Voice
from niceeval.runner.fingerprints import Fingerprints
from niceeval.runner.plan import Arm, Job, Plan
from niceeval.runner.reuse import Cache, is_settled
from niceeval.runner.run_writer import Ledger

FIRST_BACKOFF = 0.5
MAX_BACKOFF = 30
MAX_BUSY_BACKOFF = 2


class Scheduler:
    """Each experiment has workers of its own, so one that is serial or down holds up no other."""

    def __init__(
        self, plan: Plan, executor: Executor, ledger: Ledger, fingerprints: Fingerprints, cache: Cache | None
    ) -> None:
        self._plan = plan
        self._executor = executor
        self._ledger = ledger
        self._fingerprints = fingerprints
        self._cache = cache
        self._slots = asyncio.Semaphore(plan.max_concurrency)
        self._seats: dict[Launch | Endpoint, asyncio.Semaphore] = {}
        self._down: set[Arm] = set()
        self._interrupted = asyncio.Event()
        self._attempt_ended = asyncio.Event()
        self._describing: list[asyncio.Task[Identity]] = []
        self._budgets = _budgets(plan, ledger)

    async def run(self) -> None:
        ledger = self._ledger
        await self._executor.open(ledger.info.id, Voice(ledger.warn, ledger.note))
        try:
            async with asyncio.TaskGroup() as group:
                for arm in self._plan.arms:
                    group.create_task(self._run_arm(arm))
        finally:
            ledger.keep_logs(await self._executor.close())

    def interrupt(self) -> None:
        self._interrupted.set()
        self._attempt_ended.set()
        self._executor.interrupt()
        for task in self._describing:
            task.cancel()

    async def _run_arm(self, arm: Arm) -> None:
        if not any(self._open_jobs(chain) for chain in arm.chains()) or not (
            identity := await self._meet(arm)
        ):
            return
        width = identity.max_concurrency or self._plan.max_concurrency
        self._seats.setdefault(arm.agent, asyncio.Semaphore(width))
        width = min(width, arm.definition.max_concurrency or width, len(arm.evals) * arm.info.runs)
        if self._cache:
            for job, (source, result) in self._cache.find(arm, identity)[0].items():
                if job.key not in self._ledger.results:
                    self._ledger.adopt(result, source)
        chains = arm.chains()
        await asyncio.gather(*(self._work(chains) for _ in range(min(width, self._plan.max_concurrency))))

    async def _meet(self, arm: Arm) -> Identity | None:
        if self._interrupted.is_set():
            return None
        self._describing.append(task := asyncio.create_task(self._executor.describe(arm)))
        await asyncio.wait([task])
        try:
            identity = None if task.cancelled() else task.result()
            earlier = self._ledger.info.adapters.get(arm.info.id)
            if identity and earlier and (earlier.name, earlier.version) != (identity.name, identity.version):
                raise AdapterDown(
                    f"the run began with {earlier.name} {earlier.version}, and the adapter is now "
                    f"{identity.name} {identity.version}. Start a new run."
                )
        except AdapterDown as error:
            self._give_up(arm, error)
            return None
        if identity:
            self._ledger.identify(arm.info.id, identity)
        return identity

    def _open_jobs(self, chain: list[Job]) -> list[Job]:
        """Those still to run. A chain of several ends at its first pass."""
        found = [self._ledger.results.get(job.key) for job in chain]
        if any(result and result.outcome == "passed" for result in found):
            return []
        return [job for job, result in zip(chain, found, strict=True) if not is_settled(result)]

    async def _work(self, chains: Iterator[list[Job]]) -> None:
        for chain in chains:
            for job in self._open_jobs(chain):
                result = await self._attempt(job)
                if result is None:
                    return
                self._ledger.record(result)
                if result.outcome == "passed":
                    break

    async def _attempt(self, job: Job) -> AttemptResult | None:
        """Its last try, or None if it may not start."""
        earlier, last = self._ledger.results.get(job.key), None
        for retries in range(job.arm.definition.retries + 1):
            if not (tried := await self._queue(job)):
                break
            earlier = last = _after(earlier, tried.result)
            last.fingerprint = self._fingerprints.of(job.arm, job.eval, last.agent, last.agent_version)
            last.retry_due = tried.retry_after is not None and retries < job.arm.definition.retries
            self._ledger.keep(last, tried.files)
            if not last.retry_due:
                break
            await self._pause(tried.retry_after or 0, min(FIRST_BACKOFF * 2 ** min(retries, 10), MAX_BACKOFF))
        return last

    async def _queue(self, job: Job) -> Try | None:
        refusals = 0
        while True:
            try:
                return await self._dispatch(job)
            except AdapterDown as error:
                self._give_up(job.arm, error)
                return None
            except Busy as busy:
                refusals += 1
                if refusals == 10:
                    self._ledger.note(f"The adapter of {job.arm.info.id} is busy, so attempts are waiting.")
                await self._pause(busy.retry_after, min(0.05 * refusals, MAX_BUSY_BACKOFF))

    async def _dispatch(self, job: Job) -> Try | None:
        name, budgets, listener = job.arm.info.id, self._budgets[job.arm], self._ledger.listener
        while self._may_start(job.arm) and not all(budget.has_room(name) for budget in budgets):
            await self._attempt_ended.wait()
        for budget in budgets:
            budget.reserve(name)
        try:
            async with self._seats[job.arm.agent], self._slots:
                if not self._may_start(job.arm):
                    return None
                listener.attempt_started(job.key)
                try:
                    tried = await self._executor.run(job)
                finally:
                    listener.attempt_stopped(job.key)
                for budget in budgets:
                    budget.charge(tried.result, guess=tried.retry_after is not None)
                return tried
        finally:
            for budget in budgets:
                budget.release(name)
            if budgets:
                self._attempt_ended.set()
                self._attempt_ended = asyncio.Event()

    def _may_start(self, arm: Arm) -> bool:
        if self._interrupted.is_set() or self._ledger.broken or arm in self._down:
            return False
        for budget in self._budgets[arm]:
            if refusal := budget.refusal():
                self._ledger.problem(f"{refusal} No more attempts were started.")
                return False
        return True

    def _give_up(self, arm: Arm, error: AdapterDown) -> None:
        """Experiments that share an adapter share its one message."""
        self._down.add(arm)
        alike = [each.info.id for each in self._plan.arms if each.agent == arm.agent]
        files = dict.fromkeys(self._plan.suite.experiment_files[name] for name in alike)
        self._ledger.problem(f"{', '.join(files)}: {error}")

    async def _pause(self, at_least: float, backoff: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(at_least + backoff * random.uniform(0.5, 1)):
                await self._interrupted.wait()


def _budgets(plan: Plan, ledger: Ledger) -> dict[Arm, list[Budget]]:
    shared = [Budget(plan.settings.budget, "The run's budget")] if plan.settings.budget else []
    found = {
        arm.info.id: [*shared, Budget(limit, f"Experiment {arm.info.id}'s budget")]
        if (limit := arm.info.budget)
        else shared
        for arm in plan.arms
    }
    for result in ledger.results.values():
        for budget in found[result.experiment] if result.reused_from is None else ():
            budget.charge(result, guess=True)
    return {arm: found[arm.info.id] for arm in plan.arms}


def _after(earlier: AttemptResult | None, result: AttemptResult) -> AttemptResult:
    """The result, with what the tries before it spent."""
    if earlier is None:
        return result
    spend = Spend.total([earlier.spend, result.spend])
    return result.model_copy(
        update={
            "retried": (*earlier.retried, earlier.error or ""),
            "usage": spend.usage,
            "estimated_cost_usd": spend.cost,
            "usage_complete": spend.usage_complete,
            "cost_complete": spend.cost_complete,
            "judge_usage": add_usage([earlier.judge_usage, result.judge_usage]),
            "judge_cost_usd": add_costs([earlier.judge_cost_usd, result.judge_cost_usd]),
            "judge_cost_complete": earlier.judge_cost_complete and result.judge_cost_complete,
        }
    )
