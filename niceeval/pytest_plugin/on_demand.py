"""A run whose attempts start when a test asks for them, and whose loop turns only while a test waits."""

from __future__ import annotations

import asyncio
import signal
import traceback
from collections import defaultdict
from collections.abc import Coroutine, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from niceeval.library.reporting import Finished, report_end, reporters_of
from niceeval.library.runs import new_run
from niceeval.model import AttemptResult
from niceeval.reporters.queue import Broadcast
from niceeval.runner.executor import LocalExecutor
from niceeval.runner.fingerprints import Fingerprints
from niceeval.runner.journaled import JournaledExecutor
from niceeval.runner.loop import complete, run_loop, watched
from niceeval.runner.notifier import Notifier
from niceeval.runner.plan import Job, Plan, PlannedExperiment, check_refusals, known_secrets
from niceeval.runner.schedule import Scheduler
from niceeval.runner.signals import handling

T = TypeVar("T")
Request = tuple[list[Job], asyncio.Event]


class _Queued(Scheduler):
    """Takes each experiment's chains of attempts from a queue. An adapter starts at its first chain."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._queues: dict[PlannedExperiment, asyncio.Queue[Request | None]] = defaultdict(asyncio.Queue)
        self._wanted: dict[PlannedExperiment, asyncio.Event] = defaultdict(asyncio.Event)
        self._closed = False

    def ask(self, chain: list[Job]) -> asyncio.Event:
        """Queues a chain. The event is set once it has run, or once it is clear that it will not."""
        experiment, done = chain[0].experiment, asyncio.Event()
        self._queues[experiment].put_nowait((chain, done))
        self._wanted[experiment].set()
        return done

    def close(self) -> None:
        self._closed = True
        for experiment in self._plan.experiments:
            self._queues[experiment].put_nowait(None)
            self._wanted[experiment].set()

    async def _run_experiment(self, experiment: PlannedExperiment) -> None:
        await self._wanted[experiment].wait()
        if not self._closed:
            await super()._run_experiment(experiment)
        # Its adapter is down, so what is still asked of it is turned away.
        while request := await self._queues[experiment].get():
            request[1].set()

    async def _feed(self, experiment: PlannedExperiment, workers: int) -> None:
        async def work() -> None:
            while request := await queue.get():
                await self._work(iter([request[0]]))
                request[1].set()
            queue.put_nowait(None)

        queue = self._queues[experiment]
        await asyncio.gather(*(work() for _ in range(workers)))


class _NoConsole:
    """Takes the console's place, since pytest has the terminal."""

    def __getattr__(self, _: str) -> Any:
        return lambda *_: None


class OnDemandRun:
    """One stored run for a whole pytest session. Making it raises UsageError or OSError."""

    def __init__(self, plan: Plan) -> None:
        check_refusals(plan)
        self._root = plan.suite.root
        fingerprints, secrets = Fingerprints(plan), known_secrets(plan.suite, plan.experiments)
        executor = LocalExecutor(plan, secrets)
        evals = (item for experiment in plan.experiments for item in experiment.evals)
        self._news = Broadcast(_NoConsole(), reporters_of(plan.suite, evals))
        self.writer = writer = new_run(plan, fingerprints, secrets, self._news)
        writer.watch(fingerprints.files)
        self._scheduler = _Queued(plan, JournaledExecutor(executor, writer), writer, fingerprints, None)
        self._notifier = Notifier(writer.warn, writer.note)
        self._loop = asyncio.new_event_loop()
        self._main = self._loop.create_task(self._scheduler.run())
        self._asked: dict[tuple[str, str, int], asyncio.Event] = {}

    def start(self, chains: Iterable[list[Job]]) -> None:
        """Lets these attempts run, the next time that the loop turns."""
        for chain in chains:
            self._asked |= dict.fromkeys((job.key for job in chain), self._scheduler.ask(chain))

    def results(self, jobs: list[Job]) -> list[AttemptResult | None]:
        """Waits for attempts that were started. One that could not run is None."""

        async def wait(done: asyncio.Event) -> None:
            waiter = asyncio.ensure_future(done.wait())
            await asyncio.wait([waiter, self._main], return_when=asyncio.FIRST_COMPLETED)
            waiter.cancel()

        for done in (self._asked[job.key] for job in jobs):
            if not done.is_set():
                self.call(wait(done))
        return [self.writer.results.get(job.key) for job in jobs]

    def call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Runs a coroutine on the run's loop. Ctrl-C stops the run, and then raises KeyboardInterrupt."""
        stopped = self.writer.info.interrupted
        with self._ctrl_c(), watched(self._loop, self._notifier, self._root, self._stopping):
            task: asyncio.Task[T] = complete(self._loop, coroutine)
        if self.writer.info.interrupted and not stopped:
            raise KeyboardInterrupt
        return task.result()

    def finish(self) -> Finished:
        """Stops what is still in flight, as after `-x`, and closes the run."""

        async def end() -> None:
            await self._main

        if not all(done.is_set() for done in self._asked.values()):
            self._interrupt()
        self._scheduler.close()
        with self._ctrl_c():
            ended = run_loop(self._loop, end(), self._notifier, self._root, self._stopping)
        self._loop.close()
        if error := ended.exception():
            self.writer.problem(f"niceeval failed:\n{''.join(traceback.format_exception(error))}")
        return report_end(self.writer.finish(), self.writer, self._news, [])

    def _stopping(self) -> bool:
        return self.writer.info.interrupted

    def _interrupt(self) -> None:
        self.writer.info.interrupted = True
        self._loop.call_soon_threadsafe(self._scheduler.interrupt)

    @contextmanager
    def _ctrl_c(self) -> Iterator[None]:
        ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        with handling([signal.SIGINT] if ours else [], lambda *_: self._interrupt()):
            yield
