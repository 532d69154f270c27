"""The services that the runner hosts for an attempt's agent: a trace receiver and a model gateway."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from typing import Protocol

from niceeval.client import AttemptStart
from niceeval.context import Recorder
from niceeval.model import Exchange, Identity
from niceeval.project import Config
from niceeval.runner.gateways import GatewayService
from niceeval.runner.notifier import Notifier
from niceeval.runner.plan import Job
from niceeval.sandbox import Workspace
from niceeval.telemetry import AttemptTraces, TraceHub


class Offer(Protocol):
    """One service, as it is opened for one attempt."""

    queues: bool
    """Whether a turn may have to wait for the service. That wait is off the attempt's clock."""

    def announce(self, start: AttemptStart) -> AttemptStart:
        """Adds to the adapter's Setup where the service can be reached."""

    def turn(self, turn: Exchange) -> AbstractAsyncContextManager[dict[str, str]]:
        """Brackets a turn, and yields headers to send with it."""


class Service(Protocol):
    """A service of a whole run."""

    def open(
        self, job: Job, agent: Identity, recorder: Recorder, workspace: Workspace | None
    ) -> AbstractAsyncContextManager[Offer | None]:
        """Opens the service for an attempt. Yields None if the attempt does without it."""

    async def close(self) -> None: ...


def run_services(config: Config, notifier: Notifier) -> list[Service]:
    """The services that each attempt of a run is given, in the order that they open."""
    return [_Traces(TraceHub(config.telemetry, notifier.warn)), GatewayService()]


class _Traces:
    def __init__(self, hub: TraceHub) -> None:
        self._hub = hub

    @asynccontextmanager
    async def open(
        self, job: Job, agent: Identity, recorder: Recorder, workspace: Workspace | None
    ) -> AsyncIterator[Offer | None]:
        forward = workspace.forward if workspace else None
        async with self._hub.attempt(agent.tracing, job.experiment.agent, forward) as traces:
            # The list fills as the block is left.
            recorder.transcript.evidence.trace = traces.spans
            yield _TraceOffer(traces) if traces.endpoint else None

    async def close(self) -> None:
        await self._hub.close()


class _TraceOffer:
    queues = True

    def __init__(self, traces: AttemptTraces) -> None:
        self._traces = traces

    def announce(self, start: AttemptStart) -> AttemptStart:
        return replace(start, otlp_endpoint=self._traces.endpoint)

    def turn(self, turn: Exchange) -> AbstractAsyncContextManager[dict[str, str]]:
        return self._traces.turn(turn.record.turn)
