"""The environment of an attempt on a real adapter, with a real fixture and sandbox."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from niceeval.client import Adapter, AttemptStart, Lease
from niceeval.context import Agent, EvalSandbox, Recorder
from niceeval.judges import Judges
from niceeval.llm import Models
from niceeval.model import AttemptError, Identity
from niceeval.model.events import now
from niceeval.results.cost import PriceList
from niceeval.runner.attempt import Environment
from niceeval.runner.fixtures import open_fixture
from niceeval.runner.live_agent import LiveAgent
from niceeval.runner.notifier import Notifier
from niceeval.runner.plan import Job
from niceeval.runner.prepared import PreparedSandboxes
from niceeval.runner.services import Offer, Service
from niceeval.runner.users import LiveUsers
from niceeval.runner.verdict import outcome
from niceeval.sandbox import SandboxError, Workspace
from niceeval.sandbox.limited import LimitedWorkspace


@dataclass(frozen=True, slots=True)
class Shared:
    """What the attempts of one run share."""

    root: Path
    prices: PriceList
    notifier: Notifier
    run_id: str = ""
    services: list[Service] = field(default_factory=list)
    models: Models = field(default_factory=Models)
    origin: Path | None = None
    sandboxes: PreparedSandboxes = field(init=False)

    def __post_init__(self) -> None:
        sandboxes = PreparedSandboxes(self.root, self.run_id, self.notifier.note, self.origin)
        object.__setattr__(self, "sandboxes", sandboxes)

    @property
    def judges(self) -> Judges:
        return Judges(self.models)

    async def close(self) -> None:
        for service in self.services:
            await service.close()
        for warning in self.models.warnings():
            self.notifier.warn(warning)
        await self.models.close()
        for model in sorted(self.prices.unpriced):
            self.notifier.warn(
                f"There is no price for {model}, so its cost is unknown. "
                "Add one with define_config(pricing=)."
            )


class LiveEnvironment(Environment):
    """Opens an attempt's fixture, sandbox, services and agent for real."""

    def __init__(self, job: Job, adapter: Adapter, identity: Identity, shared: Shared) -> None:
        ask_judge = partial(shared.judges.ask, job.experiment.judge_for(job.eval))
        super().__init__(job, Recorder(shared.root, shared.prices.cost, ask_judge))
        self.facts = {"agent": identity.name, "agent_version": identity.version or None, "started_at": now()}
        users = LiveUsers(self.recorder, self.deadline, shared.models, job.experiment.user_model)
        self.recorder.cast_user = users.cast
        self._adapter = adapter
        self._identity = identity
        self._shared = shared
        self._workspace: Workspace | None = None

    def fixture(self) -> AbstractAsyncContextManager[Any]:
        make = self.job.eval.options.fixture
        return open_fixture(make, self.job.eval, self.recorder, self.deadline) if make else nullcontext()

    def sandbox(self) -> AbstractAsyncContextManager[EvalSandbox | None]:
        if self.job.eval.options.prepare and self._identity.kind != "sandbox":
            raise AttemptError(
                "eval", "prepare= needs a sandbox, and this experiment's agent is not a sandbox agent."
            )
        return self._open_sandbox() if self._identity.kind == "sandbox" else nullcontext()

    @asynccontextmanager
    async def services(self) -> AsyncIterator[list[Offer]]:
        async with AsyncExitStack() as stack:
            offers = []
            for service in self._shared.services:
                opening = service.open(self.job, self._identity, self.recorder, self._workspace)
                offers.append(await stack.enter_async_context(opening))
            yield [offer for offer in offers if offer]

    @asynccontextmanager
    async def agent(self, fixture: Any, offers: list[Offer]) -> AsyncIterator[Agent]:
        experiment, shared, deadline = self.job.experiment, self._shared, self.deadline
        suite, transcript = experiment.config.name or shared.root.name, self.recorder.transcript
        solution = partial(experiment.solution_for, self.job.eval, shared.root)
        fixture = experiment.agent.fixture_for(fixture, solution)
        start = AttemptStart(
            experiment.info, suite, shared.run_id, self.job.eval.id, fixture, self._workspace
        )
        for offer in offers:
            start = offer.announce(start)
        async with AsyncExitStack() as stack:
            with deadline.paused():
                async with deadline.step("waiting for the adapter"):
                    server = await stack.enter_async_context(self._adapter.server())
            async with deadline.step("in the adapter's Setup"):
                lease = await stack.enter_async_context(Lease(server, start, transcript, deadline.abort))
            self.facts["agent_version"] = lease.version or self.facts["agent_version"]
            agent = LiveAgent(lease, transcript, offers, self._workspace, deadline)
            yield agent
            await agent.stop()

    @asynccontextmanager
    async def _open_sandbox(self) -> AsyncIterator[EvalSandbox]:
        shared, stack = self._shared, AsyncExitStack()
        opening = shared.sandboxes.open(self.job.eval, self.job.experiment.sandbox_for(self.job.eval))
        try:
            # An image may take minutes to build, which is no fault of the agent's.
            with self.deadline.paused():
                async with self.deadline.step("starting the sandbox"):
                    try:
                        workspace = self._workspace = await stack.enter_async_context(opening)
                    except AttemptError:
                        raise
                    except Exception as error:
                        cause = error if isinstance(error, SandboxError) else repr(error)
                        raise AttemptError("sandbox", f"the sandbox did not start: {cause}") from None
            yield EvalSandbox(self.recorder, workspace)
            self.recorder.transcript.evidence.diff = workspace.diff
            self._keep_if_wanted(workspace)
        finally:
            if isinstance(self._workspace, LimitedWorkspace):
                self.facts["refused_connections"] = self._workspace.refusals.listed()
            try:
                await stack.aclose()
            except Exception as error:
                self.recorder.transcript.warn(f"The sandbox could not be removed: {error}")

    def _keep_if_wanted(self, workspace: Workspace) -> None:
        settings = self.job.experiment.settings
        verdict, error = outcome(self.recorder, settings.strict)
        if settings.keep_sandbox and verdict in ("failed", "errored"):
            if error and (error.kind == "interrupted" or error.retry_after is not None):
                return
            try:
                self.recorder.transcript.warn(workspace.keep())
            except SandboxError as refusal:
                self.recorder.transcript.warn(str(refusal))
