"""Decides when each attempt runs, and whether it runs again."""

from __future__ import annotations

import asyncio
import itertools
import random
from collections.abc import Iterator
from contextlib import suppress

from niceeval.client import AdapterDown, Busy
from niceeval.llm.throttle import Throttle
from niceeval.model import AdapterSpec, AttemptResult, Identity
from niceeval.results import Run
from niceeval.results.journal import is_settled
from niceeval.results.lost import with_earlier_spend
from niceeval.runner.budget import Budget
from niceeval.runner.cache import Cache
from niceeval.runner.executor import Executor, Try
from niceeval.runner.fingerprints import Fingerprints
from niceeval.runner.notifier import Notifier
from niceeval.runner.plan import Job, Plan, PlannedExperiment
from niceeval.runner.run_writer import RunWriter

FIRST_BACKOFF = 0.5
MAX_BACKOFF = 30
MAX_BUSY_BACKOFF = 2
NOTED_DELAY = 5
MAX_LIMITED = 900
"""The most seconds to go on trying under a rate limit that lets no attempt through."""
MAX_RATE_LIMITS = 10
"""How often an attempt may lose to others at a rate limit before that uses up its retries."""


class Scheduler:
    """Runs a plan's attempts within its limits on concurrency and spend.

    Each experiment has workers of its own, so one that is serial or down holds up no other.
    """

    def __init__(
        self,
        plan: Plan,
        executor: Executor,
        writer: RunWriter,
        fingerprints: Fingerprints,
        cache: Cache | None,
    ) -> None:
        self._plan = plan
        self._executor = executor
        self._writer = writer
        self._fingerprints = fingerprints
        self._cache = cache
        self._slots = asyncio.Semaphore(plan.max_concurrency)
        self._adapter_slots: dict[AdapterSpec, asyncio.Semaphore] = {}
        self._throttles: dict[tuple[AdapterSpec, str | None], Throttle] = {}
        self._down: set[PlannedExperiment] = set()
        self._interrupted = asyncio.Event()
        self._attempt_ended = asyncio.Event()
        self._describing: list[asyncio.Task[Identity]] = []
        self._budgets = _budgets(plan, writer)

    async def run(self) -> None:
        writer = self._writer
        await self._executor.open(writer.info.id, Notifier(writer.warn, writer.note, writer.store_progress))
        try:
            async with asyncio.TaskGroup() as group:
                for experiment in self._plan.experiments:
                    group.create_task(self._run_experiment(experiment))
        finally:
            writer.store_logs(await self._executor.close())

    def interrupt(self) -> None:
        self._interrupted.set()
        self._attempt_ended.set()
        self._executor.interrupt()
        for throttle in self._throttles.values():
            throttle.open()
        for task in self._describing:
            task.cancel()

    async def _run_experiment(self, experiment: PlannedExperiment) -> None:
        if not any(self._open_jobs(chain) for chain in experiment.chains()) or not (
            identity := await self._describe(experiment)
        ):
            return
        at_adapter = identity.max_concurrency or self._plan.max_concurrency
        self._adapter_slots.setdefault(experiment.agent, asyncio.Semaphore(at_adapter))
        self._throttles.setdefault((experiment.agent, experiment.info.model), Throttle(at_adapter))
        attempts = len(experiment.evals) * experiment.info.runs
        workers = min(
            at_adapter, self._plan.max_concurrency, experiment.definition.max_concurrency or attempts
        )
        for job, (source, result) in self._reusable(experiment, identity).items():
            if job.key not in self._writer.results:
                self._writer.adopt(result, source)
        await self._feed(experiment, min(workers, attempts))

    def _reusable(
        self, experiment: PlannedExperiment, identity: Identity
    ) -> dict[Job, tuple[Run, AttemptResult]]:
        """The results of earlier runs to take over before any attempt starts."""
        return self._cache.find(experiment, identity)[0] if self._cache else {}

    async def _feed(self, experiment: PlannedExperiment, workers: int) -> None:
        """Gives an experiment's chains to its workers. A subclass may choose which go, and when."""
        chains = experiment.chains()
        await asyncio.gather(*(self._work(chains) for _ in range(workers)))

    async def _describe(self, experiment: PlannedExperiment) -> Identity | None:
        if self._interrupted.is_set():
            return None
        self._describing.append(task := asyncio.create_task(self._executor.describe(experiment)))
        await asyncio.wait([task])
        try:
            identity = None if task.cancelled() else task.result()
            earlier = self._writer.info.adapters.get(experiment.info.id)
            if identity and earlier and (earlier.name, earlier.version) != (identity.name, identity.version):
                raise AdapterDown(
                    f"the run began with {earlier.name} {earlier.version}, and the adapter is now "
                    f"{identity.name} {identity.version}. Start a new run."
                )
        except AdapterDown as error:
            self._give_up(experiment, error)
            return None
        if identity:
            self._writer.identify(experiment.info.id, identity)
        return identity

    def _open_jobs(self, chain: list[Job]) -> list[Job]:
        """The attempts of a chain that are still to run. A chain of several ends at its first pass."""
        found = [self._writer.results.get(job.key) for job in chain]
        if any(result and result.outcome == "passed" for result in found):
            return []
        return [job for job, result in zip(chain, found, strict=True) if not is_settled(result)]

    async def _work(self, chains: Iterator[list[Job]]) -> None:
        for chain in chains:
            for job in self._open_jobs(chain):
                result = await self._attempt(job)
                if result is None:
                    return
                self._writer.record(result)
                if result.outcome == "passed":
                    break

    async def _attempt(self, job: Job) -> AttemptResult | None:
        """Runs an attempt, with its retries. Returns the last try, or None if it may not start."""
        earlier, last = self._writer.results.get(job.key), None
        throttle, allowed = self._throttle(job), job.experiment.definition.retries
        retries, successes = 0, throttle.successes
        for tries in itertools.count():
            if not (tried := await self._queue(job, again=tries > 0)):
                break
            # Another rate limit, while other attempts got through, is a queue and not a failure.
            queued = tried.retry_after and 0 < tries <= MAX_RATE_LIMITS and throttle.successes > successes
            retries, successes = retries + (not queued), throttle.successes
            earlier = last = with_earlier_spend(earlier, tried.result)
            last.fingerprint = self._fingerprints.of(job.experiment, job.eval, last.agent, last.agent_version)
            last.retry_due = tried.retry_after is not None and retries <= allowed
            self._writer.store_evidence(last, tried.files, alone=tried.result)
            if not last.retry_due:
                break
            # The throttle waits out the delay that the adapter asked for.
            await self._pause(0, min(FIRST_BACKOFF * 2 ** min(retries - 1, 10), MAX_BACKOFF))
        return last

    def _throttle(self, job: Job) -> Throttle:
        """The throttle of the job's adapter and model, which is what a provider limits."""
        return self._throttles[job.experiment.agent, job.experiment.info.model]

    async def _queue(self, job: Job, *, again: bool) -> Try | None:
        """Runs one try, waiting for as long as the adapter is busy."""
        refusals = 0
        while True:
            try:
                return await self._dispatch(job, again=again)
            except AdapterDown as error:
                self._give_up(job.experiment, error)
                return None
            except Busy as busy:
                refusals += 1
                if refusals == 10:
                    self._writer.note(
                        f"The adapter of {job.experiment.info.id} is busy, so attempts are waiting."
                    )
                await self._pause(busy.retry_after, min(0.05 * refusals, MAX_BUSY_BACKOFF))

    async def _dispatch(self, job: Job, *, again: bool) -> Try | None:
        name, budgets, listener = job.experiment.info.id, self._budgets[job.experiment], self._writer.listener
        await self._wait_for_money(job)
        for budget in budgets:
            budget.reserve(name)
        try:
            throttle = self._throttle(job)
            async with throttle.slot(again=again), self._adapter_slots[job.experiment.agent], self._slots:
                if not self._may_start(job.experiment):
                    return None
                listener.attempt_started(job.key)
                try:
                    tried = await self._executor.run(job)
                finally:
                    listener.attempt_stopped(job.key)
                if tried.retry_after:
                    self._slow_down(job, tried.retry_after)
                elif tried.retry_after is None:
                    throttle.succeeded()
                for budget in budgets:
                    budget.charge(tried.result, guess=tried.retry_after is not None)
                return tried
        finally:
            for budget in budgets:
                budget.release(name)
            if budgets:
                self._attempt_ended.set()
                self._attempt_ended = asyncio.Event()

    async def _wait_for_money(self, job: Job) -> None:
        """Returns once the job's budgets have room for it, or it may not start at all."""
        name, budgets = job.experiment.info.id, self._budgets[job.experiment]
        while self._may_start(job.experiment) and not all(budget.has_room(name) for budget in budgets):
            await self._attempt_ended.wait()

    def _slow_down(self, job: Job, delay: float) -> None:
        throttle = self._throttle(job)
        if throttle.limited_for > MAX_LIMITED:
            stuck = f"a rate limit has not cleared in {MAX_LIMITED // 60} minutes. Use --resume later."
            self._give_up(job.experiment, AdapterDown(stuck))
            throttle.open()
        elif delay >= NOTED_DELAY and not throttle.paused:
            self._writer.note(
                f"The adapter of {job.experiment.info.id} asks for a wait of {delay:.0f} s, "
                "so its attempts pause, and then fewer run at once."
            )
        throttle.slow_down(delay)

    def _may_start(self, experiment: PlannedExperiment) -> bool:
        if self._interrupted.is_set() or self._writer.broken or experiment in self._down:
            return False
        for budget in self._budgets[experiment]:
            if refusal := budget.refusal():
                self._cut_short(f"{refusal} No more attempts were started.")
                return False
        return True

    def _give_up(self, experiment: PlannedExperiment, error: AdapterDown) -> None:
        """Stops an experiment whose adapter is down. Those that share the adapter get one message."""
        self._down.add(experiment)
        alike = [each.info.id for each in self._plan.experiments if each.agent == experiment.agent]
        files = dict.fromkeys(self._plan.suite.experiment_files[name] for name in alike)
        self._cut_short(f"{', '.join(files)}: {error}")

    def _cut_short(self, reason: str) -> None:
        """Records why some attempts will not start."""
        self._writer.problem(reason)

    async def _pause(self, at_least: float, backoff: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(at_least + backoff * random.uniform(0.5, 1)):
                await self._interrupted.wait()


def _budgets(plan: Plan, writer: RunWriter) -> dict[PlannedExperiment, list[Budget]]:
    shared = [Budget(plan.settings.budget, "The run's budget")] if plan.settings.budget else []
    found = {
        experiment.info.id: [*shared, Budget(limit, f"Experiment {experiment.info.id}'s budget")]
        if (limit := experiment.info.budget)
        else shared
        for experiment in plan.experiments
    }
    for result in writer.results.values():
        for budget in found[result.experiment] if result.reused_from is None else ():
            budget.charge(result, guess=True)
    return {experiment: found[experiment.info.id] for experiment in plan.experiments}
