"""Where attempts run. The scheduler keeps the plan, the budget and the store, whichever it is."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from niceeval.client import Adapter, AdapterDown, Busy
from niceeval.judges import Judges
from niceeval.model import AttemptResult, Endpoint, Identity, Launch, UsageError
from niceeval.model.events import now
from niceeval.results.cost import PriceList
from niceeval.results.redact import redact_attempt
from niceeval.results.secrets import Secrets
from niceeval.runner.attempt import Attempt, Services
from niceeval.runner.deadline import Guard, interrupted
from niceeval.runner.evaluate import explain
from niceeval.runner.plan import Arm, Job, Plan
from niceeval.runner.verdict import conclude
from niceeval.telemetry import TraceHub


@dataclass(frozen=True, slots=True)
class Try:
    """One go at an attempt, masked and ready to store."""

    result: AttemptResult
    files: dict[str, bytes]
    retry_after: float | None = None
    """Seconds to wait at least before a fresh start, or None if one is not allowed."""


@dataclass(frozen=True, slots=True)
class Voice:
    """How an executor speaks to the user."""

    warn: Callable[[str], None] = lambda text: None
    """Shown once, and stored with the run."""
    note: Callable[[str], None] = lambda text: None
    """Progress, such as that of an image being built."""


class Executor(Protocol):
    """Making one raises UsageError for what it cannot do, and starts nothing."""

    async def open(self, run_id: str, voice: Voice) -> None: ...

    async def describe(self, arm: Arm) -> Identity:
        """Its `max_concurrency` bounds the attempts in flight on that agent. Raises AdapterDown."""

    async def run(self, job: Job) -> Try:
        """Raises Busy or AdapterDown if nothing was spent. Any other trouble is an errored result."""

    def interrupt(self) -> None:
        """Makes each `run` in flight end soon, with the evidence that it has."""

    async def close(self) -> dict[str, str]:
        """Leaves nothing running. Returns what each launched adapter printed, by a name fit for a file."""


class LocalExecutor:
    """Runs attempts in this process, with their adapters and sandboxes on this machine."""

    def __init__(self, plan: Plan, secrets: Secrets) -> None:
        self._plan = plan
        self._secrets = secrets
        self._voice = Voice()
        self._adapters: dict[Launch | Endpoint, Adapter] = {}
        self._identities: dict[Arm, Identity] = {}
        self._guards: set[Guard] = set()
        for arm in plan.arms:
            try:
                if arm.agent not in self._adapters:
                    self._adapters[arm.agent] = Adapter(arm.agent, lambda text: self._voice.warn(text))
            except UsageError as error:
                raise UsageError(f"experiment {arm.info.id}: {error}") from None

    async def open(self, run_id: str, voice: Voice) -> None:
        config, self._voice = self._plan.suite.config, voice
        traces = TraceHub(config.telemetry, voice.warn)
        self._services = Services(self._plan, run_id, PriceList(config.pricing), Judges(), traces, voice.note)

    async def describe(self, arm: Arm) -> Identity:
        adapter = self._adapters[arm.agent]
        try:
            identity = self._identities[arm] = await adapter.describe()
        finally:
            self._secrets.add_for_run(adapter.tokens)
        if identity.kind == "sandbox" and isinstance(arm.agent, Endpoint) and not arm.agent.allow_sandbox:
            raise AdapterDown(
                f"the adapter at {arm.agent} wants a sandbox, where it would run commands on this machine. "
                "If you trust it, use endpoint(..., allow_sandbox=True)."
            )
        return identity

    async def run(self, job: Job) -> Try:
        attempt = Attempt(job, self._adapters[job.arm.agent], self._identities[job.arm], self._services)
        self._guards.add(attempt.guard)
        try:
            # A task of its own, so that no context variable passes from one attempt to the next.
            return await asyncio.create_task(self._run(job, attempt))
        finally:
            self._guards.remove(attempt.guard)

    def interrupt(self) -> None:
        for guard in self._guards:
            guard.abort(interrupted())

    async def close(self) -> dict[str, str]:
        await asyncio.gather(*(adapter.close() for adapter in self._adapters.values()))
        await self._services.traces.close()
        await self._services.judges.close()
        warn_of_unpriced(self._services.prices, self._voice.warn)
        logs: dict[str, str] = {}
        for arm in self._plan.arms:
            if (adapter := self._adapters.pop(arm.agent, None)) and adapter.log:
                self._secrets.add_for_run(adapter.tokens)
                name = re.sub(r"[^\w-]+", "-", arm.info.id, flags=re.ASCII)[:100]
                logs[f"{len(logs) + 1}-{name}.log"] = self._secrets.mask(adapter.log)
        return logs

    async def _run(self, job: Job, attempt: Attempt) -> Try:
        root, recorder, started = self._plan.suite.root, attempt.recorder, now()
        with self._plan.suite.inputs.attempt() as inputs:
            try:
                await attempt.run()
            except (Busy, AdapterDown):
                raise
            except Exception as error:
                recorder.fatal_error = recorder.fatal_error or explain(root, error, "the runner failed: ")
        result = conclude(
            job.key,
            recorder,
            self._plan.settings.strict,
            agent=self._identities[job.arm].name,
            agent_version=attempt.version or None,
            model=job.arm.info.model,
            started_at=started,
            duration_ms=round(attempt.guard.used * 1000),
            inputs=dict(inputs) or None,
        )
        # An adapter that was started again has a new token.
        self._secrets.add_for_run(self._adapters[job.arm.agent].tokens[1:])
        self._secrets.add_for_attempt(recorder.transcript.secrets)
        sealed, files = redact_attempt(result, recorder.transcript.evidence, self._secrets)
        recorder.transcript.release()
        # An agent that has done wrong gets no second draw because its adapter broke afterwards.
        missed = any(each.fails_attempt(self._plan.settings.strict) for each in recorder.assertions)
        return Try(
            sealed, files, recorder.fatal_error.retry_after if recorder.fatal_error and not missed else None
        )


def warn_of_unpriced(prices: PriceList, warn: Callable[[str], None]) -> None:
    for model in sorted(prices.unpriced):
        warn(f"There is no price for {model}, so its cost is unknown. Add one with define_config(pricing=).")
