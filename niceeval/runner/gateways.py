"""The model gateway as a service of an attempt: opened when its adapter asks, and billed turn by turn."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from niceeval.client import AttemptStart
from niceeval.context import Recorder
from niceeval.context.limits import breached
from niceeval.gateway.ledger import Ledger
from niceeval.gateway.meter import Meter
from niceeval.gateway.routes import Format, Upstream
from niceeval.model import Exchange, Identity, ModelUsage
from niceeval.runner.plan import Job
from niceeval.sandbox import Workspace
from niceeval.sandbox.limited import LimitedWorkspace

if TYPE_CHECKING:
    from niceeval.gateway.server import Pool, Server


class GatewayService:
    """Offers gateways to each attempt of a run. Nothing is started for one whose adapter does not ask."""

    def __init__(self) -> None:
        self._pool: Pool | None = None

    def open(
        self, job: Job, agent: Identity, recorder: Recorder, workspace: Workspace | None
    ) -> aclosing[AttemptGateways]:
        return aclosing(AttemptGateways(job, recorder, workspace, self._shared_pool))

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()

    def _shared_pool(self) -> Pool:
        from niceeval.gateway.server import Pool

        self._pool = self._pool or Pool()
        return self._pool


class AttemptGateways:
    """One attempt's gateways.

    A request does not say which session sent it. So traffic is billed to a turn only if that ran alone, and
    otherwise to the attempt.
    """

    queues = False

    def __init__(
        self, job: Job, recorder: Recorder, workspace: Workspace | None, pool: Callable[[], Pool]
    ) -> None:
        self.cancel_turns: Callable[[], None] = lambda: None
        self._job, self._recorder, self._workspace, self._pool = job, recorder, workspace, pool
        self._limited = workspace if isinstance(workspace, LimitedWorkspace) else None
        self._ledger = Ledger(recorder.price)
        self._stack, self._opening = AsyncExitStack(), asyncio.Lock()
        self._server: Server | None = None
        self._address = ""
        self._meters: list[Meter] = []
        """The requests that have not been billed yet."""
        self._turns: list[Exchange] = []
        self._overlapped = False
        self._idle = asyncio.Event()
        self._idle.set()

    def announce(self, start: AttemptStart) -> AttemptStart:
        return replace(start, gateways=self, network=self._limited.network.mode if self._limited else "open")

    async def open(self, url: str, key: str, headers: dict[str, str]) -> tuple[str, str]:
        from niceeval.gateway.server import Server

        workspace, upstream = self._workspace, Upstream.of(url, key, headers)
        self._recorder.transcript.secrets += upstream.secrets
        if self._limited and self._limited.network.mode == "none":
            raise ValueError('a sandbox with network=False reaches no model. Use network="model".')
        async with self._opening:
            if self._server is None:
                server = Server(self._pool(), self, allow_web=not self._limited)
                port = await self._stack.enter_async_context(server.serve())
                self._address = f"127.0.0.1:{port}"
                if workspace:
                    self._address = await self._stack.enter_async_context(workspace.forward(port))
                self._server = server
                self._recorder.provisional_bill = self._provisional_bill
        return f"http://{self._address}{upstream.path}", await self._server.add(upstream)

    async def aclose(self) -> None:
        self.cancel_turns = lambda: None  # The lease refers to us, and a cycle would outlive the attempt.
        await self._stack.aclose()
        if self._server:
            self._bill_attempt()
            for warning in self._ledger.warnings():
                self._recorder.transcript.warn(warning)

    @asynccontextmanager
    async def turn(self, turn: Exchange) -> AsyncIterator[dict[str, str]]:
        self._overlapped = bool(self._turns)
        if not (self._turns or self._meters):
            self._ledger.catch_up()
        self._turns.append(turn)
        self._idle.clear()
        try:
            yield {}
        finally:
            self._turns.remove(turn)
            try:
                self._bill_turn(turn)
            finally:
                if not self._turns:
                    self._idle.set()

    def bill_late(self, usage: ModelUsage) -> list[ModelUsage]:
        return self._ledger.settle([usage], []) if self._server else [usage]

    async def admit(self) -> bool:
        if not self._over_limits():
            return True
        self._ledger.trust_traffic = True
        # An error would reach the agent first, and end its turn as broken.
        self.cancel_turns()
        await self._idle.wait()
        return False

    def begin(self, format: Format, model: str | None) -> Meter:
        chosen = self._job.experiment.info.model
        # Prices go by the experiment's name for a model, which may have its vendor in front.
        if not model or (chosen and chosen.endswith((f"/{model}", f":{model}"))):
            model = chosen
        self._meters.append(meter := Meter(format, model))
        return meter

    def end(self, meter: Meter, *, billed: bool) -> None:
        if not billed:
            self._meters.remove(meter)
        elif not self._turns:
            self._bill_attempt()

    def refused(self, upstream: Upstream, reason: str) -> None:
        if self._limited:
            self._limited.refusals.add(*upstream.address, "agent", reason)
        else:
            self._recorder.transcript.warn(f"The gateway refused a request: {reason}.")

    def _bill_turn(self, turn: Exchange) -> None:
        if not self._server:
            return
        reports, ledger = turn.record.usage, self._ledger
        known = any(each.total_tokens for each in reports)
        if self._overlapped:
            # Tokens that it did not report will be billed to the attempt, with their cost.
            turn.record.usage = ledger.settle(reports, []) if known else []
            if not self._turns:
                self._bill_attempt()
            return
        meters = self._take_ended()
        turn.record.usage = ledger.settle(reports, meters)
        # Either the turn's figures were billed before, or its only way to a model was not used.
        free = known or meters or (self._limited and ledger.requests and not self._meters)
        if free and not turn.record.usage:
            turn.record.usage = [ModelUsage(input_tokens=0, output_tokens=0, requests=0, cost_usd=0)]

    def _bill_attempt(self) -> None:
        if meters := self._take_ended():
            self._recorder.transcript.add_usage(self._ledger.settle([], meters))

    def _take_ended(self) -> list[Meter]:
        ended = [meter for meter in self._meters if meter.over]
        self._meters = [meter for meter in self._meters if not meter.over]
        return ended

    def _over_limits(self) -> bool:
        """Whether the attempt would be over a limit, if its running turns were billed now."""
        if (limits := self._job.eval.options.limits) is None:
            return False
        with self._provisional_bill():
            return breached(limits, self._recorder)

    @contextmanager
    def _provisional_bill(self) -> Iterator[None]:
        """Bills the running turns for the requests that have ended, until the block is left."""
        records = [turn.record for turn in self._turns]
        reports = [record.usage for record in records]
        ended = [meter for meter in self._meters if meter.over]
        bill = replace(self._ledger).settle([each for usage in reports for each in usage], ended)
        try:
            for record in records:
                record.usage, bill = bill, []
            yield
        finally:
            for record, usage in zip(records, reports, strict=True):
                record.usage = usage
