"""`--until-decided`: feeds a run its evals in a drawn order, until B is proven worse, better or alike."""

from __future__ import annotations

import asyncio
from collections import OrderedDict
from collections.abc import Iterator
from math import ceil

from niceeval.model import AttemptResult, Identity
from niceeval.model.sampling import drawn_order
from niceeval.results import Run
from niceeval.results.anytime import Bounds, Changes
from niceeval.results.sampled import change_bounds, share_bounds, shares_of
from niceeval.runner.cache import Cache
from niceeval.runner.decision import Contest
from niceeval.runner.executor import Executor
from niceeval.runner.fingerprints import Fingerprints
from niceeval.runner.plan import Job, Plan, PlannedExperiment
from niceeval.runner.run_writer import RunWriter
from niceeval.runner.schedule import Scheduler

LEAD = 4
"""How far the run may get ahead of the first unfinished pair, in attempts for each that can run at once."""


class UntilDecided(Scheduler):
    """A scheduler that starts no new eval once the comparison is decided.

    Pairs are counted in the drawn order, whichever ends first, so quick attempts cannot sway the decision.
    An eval that has begun is finished on both sides. A budget pays for attempts in that order too.
    """

    def __init__(
        self,
        plan: Plan,
        executor: Executor,
        writer: RunWriter,
        fingerprints: Fingerprints,
        cache: Cache | None,
        contest: Contest,
    ) -> None:
        super().__init__(plan, executor, writer, fingerprints, cache)
        self._contest = contest
        self._evals = {each: {item.id: item for item in each.evals} for each in plan.experiments}
        self._a, self._b = (
            next((each for each in plan.experiments if each.info.id == name), None)
            for name in (None if contest.stored else contest.baseline, contest.candidate)
        )
        self._stored = shares_of(contest.stored) if contest.stored else {}
        names = {name for evals in self._evals.values() for name in evals}
        self._order = drawn_order(names, contest.sampling.seed)
        self._places = {name: place for place, name in enumerate(self._order)}
        self._always = contest.own_rates(plan)
        self._begun = self._always | {
            result.id
            for result in writer.results.values()
            if not result.reused_from or self._is_open(result.id)
        }
        self._held: dict[str, list[tuple[Run, AttemptResult]]] = {}
        self._widths: dict[PlannedExperiment, int] = {}
        self._changes, self._counted = Changes(), 0
        self._decided = self._halted = False
        self._moved = asyncio.Event()
        self._stops: dict[str, None] = {}
        # Evals that always run go first, and are counted when the drawn order reaches them.
        self._starts = sorted(self._order, key=lambda name: name not in self._always)
        self._unpaid = OrderedDict(
            (_chain_of(chain[0]), chain)
            for name in (self._starts if any(self._budgets.values()) else ())
            for each in plan.experiments
            for chain in self._chains(each, name)
        )

    async def run(self) -> None:
        self._contest.store_baseline(self._writer)
        if self._plan.suite.config.gates:
            self._writer.warn(
                "The config's gates are no part of the decision. `niceeval compare` checks them."
            )
        try:
            await super().run()
        finally:
            if self._decided:
                self._leave_out()
            whole = self._decided and not any(map(self._is_open, self._always))
            for reason in self._stops:
                (self._writer.warn if whole else self._writer.problem)(reason)
        self._contest.conclude(self._writer)

    def _cut_short(self, reason: str) -> None:
        """Keeps the reason until the end, since the verdict may not need the attempts that it stops."""
        self._stops[reason] = None

    async def _run_experiment(self, experiment: PlannedExperiment) -> None:
        await super()._run_experiment(experiment)
        if experiment not in self._widths:
            # It was never fed: it has nothing left to do, or its adapter is down.
            self._widths[experiment] = self._plan.max_concurrency
            self._move_on(halt=any(self._open_jobs(chain) for chain in experiment.chains()))

    def _reusable(
        self, experiment: PlannedExperiment, identity: Identity
    ) -> dict[Job, tuple[Run, AttemptResult]]:
        """Holds back the results of an eval that has more to run, since it may yet be left out."""
        found = super()._reusable(experiment, identity)
        outcomes = {job.key: result.outcome for job, (_, result) in found.items()}
        unfinished = {
            chain[0].eval.id
            for chain in experiment.chains()
            if not all(job.key in outcomes for job in chain)
            and not any(outcomes.get(job.key) == "passed" for job in chain)
        }
        for job in [job for job in found if job.eval.id in unfinished]:
            self._held.setdefault(job.eval.id, []).append(found.pop(job))
        return found

    async def _feed(self, experiment: PlannedExperiment, workers: int) -> None:
        self._widths[experiment] = workers
        self._move_on()
        chains = (chain for name in self._starts for chain in self._chains(experiment, name))
        await asyncio.gather(*(self._work_when_due(chains) for _ in range(workers)))

    async def _work_when_due(self, chains: Iterator[list[Job]]) -> None:
        for chain in chains:
            if self._open_jobs(chain) and await self._begin(chain[0].eval.id):
                await self._work(iter([chain]))
                # One side cannot go on, so more of the other would be wasted.
                self._move_on(halt=(stopped := bool(self._open_jobs(chain))))
                if stopped:
                    return

    async def _begin(self, name: str) -> bool:
        """Waits for an eval's turn. Returns whether it is to run."""
        while name not in self._begun:
            if self._decided or self._halted:
                return False
            if self._places[name] < self._counted + self._window():
                self._begun.add(name)
            else:
                await self._moved.wait()
        for source, result in self._held.pop(name, ()):
            if result.key not in self._writer.results:
                self._writer.adopt(result, source)
        return True

    async def _wait_for_money(self, job: Job) -> None:
        while self._must_yield(job):
            await self._moved.wait()
        await super()._wait_for_money(job)
        if self._unpaid.pop(_chain_of(job), None):
            self._wake()

    def _must_yield(self, job: Job) -> bool:
        """Whether an attempt that comes earlier, on either side, is still to get its money."""
        while _chain_of(job) in self._unpaid and not (self._decided or self._halted):
            first, chain = next(iter(self._unpaid.items()))
            if self._open_jobs(chain):
                return first != _chain_of(job)
            del self._unpaid[first]
            self._wake()
        return False

    def _window(self) -> int:
        """How many evals may have begun and not be counted. The narrower side sets the pace."""
        if len(self._widths) < len(self._plan.experiments):
            return 0
        at_once = sum(1 if each.info.early_exit else each.info.runs for each in self._plan.experiments)
        return ceil(LEAD * min(self._widths.values()) / at_once)

    def _move_on(self, *, halt: bool = False) -> None:
        """Counts the pairs that are next in order and finished, and wakes the workers that wait."""
        self._halted |= halt
        while not self._decided and self._counted < len(self._order):
            if self._is_open(name := self._order[self._counted]):
                break
            self._counted += 1
            before = self._share(self._a, name) if self._a else self._stored.get(name)
            if change := change_bounds(before, self._share(self._b, name)):
                self._changes.add(change)
                self._decided = self._changes.finding(self._contest.sampling.margin) is not None
        self._wake()

    def _wake(self) -> None:
        self._moved.set()
        self._moved = asyncio.Event()

    def _chains(self, experiment: PlannedExperiment, name: str) -> Iterator[list[Job]]:
        item = self._evals[experiment].get(name)
        return experiment.chains(item) if item else iter(())

    def _is_open(self, name: str) -> bool:
        return any(self._open_jobs(chain) for each in self._evals for chain in self._chains(each, name))

    def _results(self, experiment: PlannedExperiment, name: str) -> list[AttemptResult]:
        found = (
            self._writer.results.get(job.key) for chain in self._chains(experiment, name) for job in chain
        )
        return [result for result in found if result]

    def _share(self, experiment: PlannedExperiment | None, name: str) -> Bounds | None:
        assert experiment
        return share_bounds(self._results(experiment, name), 0, experiment.info.early_exit)

    def _leave_out(self) -> None:
        """Takes the evals that were not needed out of the stored plan, which makes the run a sample."""
        narrowed = []
        for stored, experiment in zip(self._writer.info.plan, self._plan.experiments, strict=True):
            kept = {name for name in stored.evals if name in self._always or self._results(experiment, name)}
            evals = [name for name in stored.evals if name in kept]
            left_out = [name for name in stored.evals if name not in kept] or None
            narrowed.append(stored.model_copy(update={"evals": evals, "left_out": left_out}))
        self._writer.info.plan = narrowed


def _chain_of(job: Job) -> tuple[str, str, int]:
    """The key of the first attempt in a job's chain."""
    return job.experiment.info.id, job.eval.id, 1 if job.experiment.info.early_exit else job.attempt
