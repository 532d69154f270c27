"""The work of one run of a watch: rescore what can be, then run the rest."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator

from niceeval.model.text import count
from niceeval.results.cost import PriceList
from niceeval.runner.deadline import Deadline, interrupted
from niceeval.runner.live import Shared
from niceeval.runner.loop import Work
from niceeval.runner.notifier import Notifier
from niceeval.runner.plan import Job, Key, Plan
from niceeval.runner.replayed import ReplayedEnvironment
from niceeval.runner.rescore import store_replayed
from niceeval.runner.run_writer import RunWriter
from niceeval.watch.basis import Bases
from niceeval.watch.memory import Known, Memory
from niceeval.watch.replay import replay


class Rerun:
    """Stores the attempts that a replay settles. `live` then makes those that have no result."""

    def __init__(self, plan: Plan, bases: Bases, memory: Memory, writer: RunWriter, live: Work) -> None:
        self._plan, self._bases, self._memory, self._writer, self._live = plan, bases, memory, writer, live
        self._shared = Shared(plan.suite.root, PriceList(plan.suite.config.pricing), Notifier(writer.warn))
        self._deadlines: set[Deadline] = set()
        self.replayed: set[Key] = set()

    async def run(self) -> None:
        chains = (chain for experiment in self._plan.experiments for chain in experiment.chains())
        try:
            await asyncio.gather(*(self._work(chains) for _ in range(self._plan.max_concurrency)))
        finally:
            await self._shared.close()
        if self.replayed:
            self._writer.note(f"{count(len(self.replayed), 'attempt')} rescored, with no call to the agent.")
        await self._live.run()

    def interrupt(self) -> None:
        for deadline in self._deadlines:
            deadline.abort(interrupted())
        self._live.interrupt()

    async def _work(self, chains: Iterator[list[Job]]) -> None:
        for chain in chains:
            for job in chain:
                known = self._memory.replayable(job, self._bases)
                if not known or self._writer.info.interrupted or self._writer.broken:
                    break
                if await asyncio.create_task(self._rescore(job, known)) in (None, "passed"):
                    break

    async def _rescore(self, job: Job, known: Known) -> str | None:
        """Returns the attempt's outcome, or None if it must run live."""
        suite, writer, recording = self._plan.suite, self._writer, known.recording
        runs, source = list({recording.run: 0, known.run: 0}), suite.sources[job.eval.file]
        env = ReplayedEnvironment(job, recording.result, runs, source, self._shared, writer.secrets)
        self._deadlines.add(env.deadline)
        with suite.inputs.attempt() as inputs:
            result = await asyncio.create_task(replay(env, recording, self._bases.code))
        self._deadlines.remove(env.deadline)
        if result is None:
            if any(not call.reused for call in env.recorder.transcript.evidence.judge_calls):
                writer.warn(f"The totals leave out the judge's calls in a dropped replay of {job.eval.id}.")
            return None
        experiment = job.experiment.info.id
        if experiment not in writer.info.adapters:
            writer.identify(experiment, recording.run.info.adapters[experiment])
        result.inputs = dict(inputs) or None
        store_replayed(writer, env, result, recording.result, recording.run)
        self.replayed.add(job.key)
        return result.outcome
