"""One attempt's life: fixture, sandbox, setup, the adapter's Setup, the eval, and the way back."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from niceeval.client import Adapter, AttemptStart, Lease
from niceeval.context import EvalContext, EvalSandbox, Recorder
from niceeval.judges import Judges
from niceeval.model import Answer, AttemptError, Identity, UsageError
from niceeval.model.text import as_json
from niceeval.project.definitions import Fixture
from niceeval.results.cost import PriceList
from niceeval.runner.deadline import Guard
from niceeval.runner.evaluate import await_judges, explain, run_eval, run_setup
from niceeval.runner.live_agent import LiveAgent
from niceeval.runner.plan import Job, Plan
from niceeval.runner.verdict import add_closing_gates, outcome
from niceeval.sandbox import SandboxError, Workspace, open_workspace
from niceeval.telemetry import TraceHub

FIXTURE = "the fixture"
FIXTURE_FAULT = "what went wrong on leaving the fixture"
FIXTURE_EXIT_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Services:
    """What a run's attempts share."""

    plan: Plan
    run_id: str
    prices: PriceList
    judges: Judges
    traces: TraceHub
    note: Callable[[str], None]


class Attempt:
    def __init__(self, job: Job, adapter: Adapter, identity: Identity, services: Services) -> None:
        suite = services.plan.suite
        judge = job.eval.options.judge or suite.config.judge
        self.recorder = Recorder(suite.root, services.prices.cost, partial(services.judges.ask, judge))
        self.guard = Guard(services.plan.timeout(job))
        self.version = identity.version
        self._job = job
        self._adapter = adapter
        self._identity = identity
        self._services = services

    async def run(self) -> None:
        """Fills in the recorder. Raises Busy or AdapterDown if the adapter would not take the attempt."""
        recorder = self.recorder
        try:
            async with self._fixture() as fixture, self._sandbox() as workspace:
                sandbox = EvalSandbox(recorder, workspace) if workspace else None
                try:
                    await set_up(self._job.eval.options.setup, sandbox, recorder, self.guard)
                    await self._converse(fixture, workspace, sandbox)
                except AttemptError as error:
                    recorder.fatal_error = recorder.fatal_error or error
                await await_judges(recorder, self.guard)
                add_closing_gates(self._job.eval.options, recorder)
                if workspace:
                    recorder.transcript.evidence.diff = workspace.diff
                    self._keep_if_wanted(workspace)
        except AttemptError as error:
            recorder.fatal_error = recorder.fatal_error or error

    async def _converse(self, fixture: Any, workspace: Workspace | None, sandbox: EvalSandbox | None) -> None:
        job, services, recorder, guard = self._job, self._services, self.recorder, self.guard
        forward = workspace.forward if workspace else None
        async with AsyncExitStack() as stack:
            traces = await stack.enter_async_context(
                services.traces.attempt(self._identity.tracing, job.arm.agent, forward)
            )
            # The list fills as the block is left.
            recorder.transcript.evidence.trace = traces.spans
            with guard.paused():
                async with guard.step("waiting for the adapter"):
                    server = await stack.enter_async_context(self._adapter.server())
            suite = services.plan.suite.name
            start = AttemptStart(
                job.arm.info, suite, services.run_id, job.eval.id, fixture, workspace, traces.endpoint
            )
            async with guard.step("in the adapter's Setup"):
                lease = await stack.enter_async_context(
                    Lease(server, start, recorder.transcript, guard.abort)
                )
            self.version = lease.version or self.version
            agent = LiveAgent(lease, traces, workspace, guard)
            t = EvalContext(recorder, agent, job.arm.info, job.eval.options.limits, fixture, sandbox)
            await run_eval(job.eval.bound_to(t), recorder, guard)
            await agent.stop()

    def _fixture(self) -> AbstractAsyncContextManager[Any]:
        make = self._job.eval.options.fixture
        return self._open_fixture(make) if make else nullcontext()

    @asynccontextmanager
    async def _open_fixture(self, make: Fixture) -> AsyncIterator[Any]:
        """It is always left as if all went well, so that code after its `yield` runs without a `finally`."""
        recorder, stack = self.recorder, AsyncExitStack()
        try:
            async with self.guard.step("in the fixture"):
                try:
                    value = await self._enter_fixture(make, stack)
                except (Exception, SystemExit) as error:
                    raise explain(recorder.root, error, "the fixture failed: ") from None
            recorder.transcript.evidence.answers.append(Answer(question=FIXTURE, value=as_json(value)))
            yield value
        finally:
            try:
                async with asyncio.timeout(FIXTURE_EXIT_SECONDS):
                    await stack.aclose()
            except (Exception, SystemExit) as error:
                fault = explain(recorder.root, error, "leaving the fixture failed: ")
                recorder.eval_error = recorder.eval_error or fault
                recorder.transcript.evidence.answers.append(Answer(question=FIXTURE_FAULT, value=str(fault)))

    async def _enter_fixture(self, make: Fixture, stack: AsyncExitStack) -> Any:
        manager = make(*self._job.eval.fresh_arguments()) if inspect.signature(make).parameters else make()
        if not isinstance(manager, AbstractAsyncContextManager):
            raise UsageError("it must make an async context manager. Put @asynccontextmanager on it.")
        value = await stack.enter_async_context(manager)
        try:
            return as_json(value)
        except ValueError as error:
            raise UsageError(f"its value goes to the adapter, so it must be JSON: {error}.") from None

    def _sandbox(self) -> AbstractAsyncContextManager[Workspace | None]:
        return self._open_sandbox() if self._identity.kind == "sandbox" else nullcontext()

    @asynccontextmanager
    async def _open_sandbox(self) -> AsyncIterator[Workspace]:
        services, stack = self._services, AsyncExitStack()
        provider = services.plan.sandbox(self._job.arm, self._job.eval)
        root = services.plan.suite.root
        opening = open_workspace(provider, run_id=services.run_id, on_progress=services.note, project=root)
        try:
            # An image may take minutes to build, which is no fault of the agent's.
            with self.guard.paused():
                async with self.guard.step("starting the sandbox"):
                    try:
                        workspace = await stack.enter_async_context(opening)
                    except Exception as error:
                        cause = error if isinstance(error, SandboxError) else repr(error)
                        raise AttemptError("sandbox", f"the sandbox did not start: {cause}") from None
            yield workspace
        finally:
            try:
                await stack.aclose()
            except Exception as error:
                self.recorder.transcript.warn(f"The sandbox could not be removed: {error}")

    def _keep_if_wanted(self, workspace: Workspace) -> None:
        settings = self._services.plan.settings
        verdict, error = outcome(self.recorder, settings.strict)
        if settings.keep_sandbox and verdict in ("failed", "errored"):
            if error and (error.kind == "interrupted" or error.retry_after is not None):
                return
            try:
                self.recorder.transcript.warn(workspace.keep())
            except SandboxError as refusal:
                self.recorder.transcript.warn(str(refusal))


async def set_up(
    setup: Callable[[EvalSandbox], Any] | None, sandbox: EvalSandbox | None, recorder: Recorder, guard: Guard
) -> None:
    if setup is None:
        return
    if sandbox is None:
        raise AttemptError(
            "eval", "setup= needs a sandbox, and this experiment's agent is not a sandbox agent."
        )
    await run_setup(partial(setup, sandbox), recorder, guard)
