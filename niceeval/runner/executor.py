"""Where attempts run. The scheduler keeps the plan, the budget and the store, whichever it is."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from niceeval.client import Adapter, AdapterDown
from niceeval.model import AdapterSpec, AttemptResult, Identity, UsageError
from niceeval.model.adapters import NO_AGENT
from niceeval.results.cost import PriceList
from niceeval.results.redact import redact_attempt
from niceeval.results.secrets import Secrets
from niceeval.runner.attempt import run_attempt
from niceeval.runner.deadline import Deadline, interrupted
from niceeval.runner.flights import FlightRecorder
from niceeval.runner.live import LiveEnvironment, Shared
from niceeval.runner.no_agent import NoAdapter, NoAgentEnvironment
from niceeval.runner.notifier import Notifier
from niceeval.runner.plan import Job, Plan, PlannedExperiment
from niceeval.runner.services import run_services


@dataclass(frozen=True, slots=True)
class Try:
    """One execution of an attempt, masked and ready to store."""

    result: AttemptResult
    files: dict[str, bytes]
    retry_after: float | None = None
    """Seconds to wait at least before a fresh start, or None if one is not allowed."""
    lost: bool = False
    """The process that ran it is gone, so only its record of the try in flight is left."""


class Executor(Protocol):
    """Runs a plan's attempts. Making one starts nothing, and raises UsageError for what it cannot do."""

    async def open(self, run_id: str, notifier: Notifier) -> None: ...

    async def describe(self, experiment: PlannedExperiment) -> Identity:
        """Who the experiment's agent is, and how many attempts it takes at once. Raises AdapterDown."""

    async def run(self, job: Job) -> Try:
        """Makes one try. Raises Busy or AdapterDown if nothing was spent; other trouble errors the try."""

    def interrupt(self) -> None:
        """Makes each `run` in flight end soon, with the evidence that it has."""

    async def close(self) -> dict[str, str]:
        """Leaves nothing running. Returns what each launched adapter printed, by a name fit for a file."""


class LocalExecutor:
    """Runs attempts in this process, with their adapters and sandboxes on this machine."""

    def __init__(
        self, plan: Plan, secrets: Secrets, adapters: Mapping[AdapterSpec, Adapter] | None = None
    ) -> None:
        """`adapters` are used in place of new ones for their specs."""
        self._plan = plan
        self._secrets = secrets
        self._notifier = Notifier()
        self._adapters: dict[AdapterSpec, Adapter] = {NO_AGENT: NoAdapter(), **(adapters or {})}
        self._identities: dict[PlannedExperiment, Identity] = {}
        self._deadlines: set[Deadline] = set()
        for experiment in plan.experiments:
            try:
                if experiment.agent not in self._adapters:
                    self._adapters[experiment.agent] = Adapter(
                        experiment.agent, lambda text: self._notifier.warn(text)
                    )
            except UsageError as error:
                raise UsageError(f"experiment {experiment.info.id}: {error}") from None

    async def open(self, run_id: str, notifier: Notifier) -> None:
        suite, self._notifier = self._plan.suite, notifier
        prices, services = PriceList(suite.config.pricing), run_services(suite.config, notifier)
        self._shared = Shared(suite.root, prices, notifier, run_id, services, origin=suite.origin)
        self._flights = FlightRecorder(self._secrets, notifier.progress, self._learn_tokens)

    async def describe(self, experiment: PlannedExperiment) -> Identity:
        adapter = self._adapters[experiment.agent]
        try:
            identity = self._identities[experiment] = await adapter.describe()
            experiment.agent.check_trust(identity)
        except UsageError as error:
            raise AdapterDown(str(error)) from None
        finally:
            self._secrets.add_for_run(adapter.tokens)
        return identity

    async def run(self, job: Job) -> Try:
        adapter = self._adapters[job.experiment.agent]
        kind = NoAgentEnvironment if job.experiment.agent == NO_AGENT else LiveEnvironment
        env = kind(job, adapter, self._identities[job.experiment], self._shared)
        self._deadlines.add(env.deadline)
        try:
            # A task of its own, so that no context variable passes from one attempt to the next.
            return await asyncio.create_task(self._run(job, env))
        finally:
            self._deadlines.remove(env.deadline)

    def interrupt(self) -> None:
        for deadline in self._deadlines:
            deadline.abort(interrupted())

    async def close(self) -> dict[str, str]:
        self._flights.close()
        await asyncio.gather(*(adapter.close() for adapter in self._adapters.values()))
        await self._shared.close()
        logs: dict[str, str] = {}
        for experiment in self._plan.experiments:
            if (adapter := self._adapters.pop(experiment.agent, None)) and adapter.log:
                self._secrets.add_for_run(adapter.tokens)
                name = re.sub(r"[^\w-]+", "-", experiment.info.id, flags=re.ASCII)[:100]
                logs[f"{len(logs) + 1}-{name}.log"] = self._secrets.mask(adapter.log)
        return logs

    def _learn_tokens(self) -> None:
        for adapter in self._adapters.values():
            self._secrets.add_for_run(adapter.tokens)

    async def _run(self, job: Job, env: LiveEnvironment) -> Try:
        recorder = env.recorder
        with self._plan.suite.inputs.attempt() as inputs, self._flights.following(env):
            result = await run_attempt(job, env)
        result.inputs = dict(inputs) or None
        # An adapter that was started again has a new token.
        self._secrets.add_for_run(self._adapters[job.experiment.agent].tokens[1:])
        self._secrets.add_for_attempt(recorder.transcript.secrets)
        result, files = redact_attempt(result, recorder.transcript.evidence, self._secrets)
        recorder.transcript.release()
        # An agent that has done wrong gets no second draw because its adapter broke afterwards.
        if recorder.fatal_error and not recorder.has_failed(self._plan.settings.strict):
            return Try(result, files, recorder.fatal_error.retry_after)
        return Try(result, files)
