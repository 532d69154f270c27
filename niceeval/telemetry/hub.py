"""A run's tracing: which receiver each attempt gets, and for how long."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from typing import TYPE_CHECKING

from niceeval.model import Span, Tracing
from niceeval.telemetry.collection import MAX_BYTES, MAX_SPANS, Collection, Window, now_ms
from niceeval.telemetry.options import LOOPBACK, TRACES_PATH, Telemetry
from niceeval.telemetry.sharing import AgentState, Router
from niceeval.telemetry.thinning import thin

if TYPE_CHECKING:
    from niceeval.telemetry.receiver import Receiver

Forward = Callable[[int], AbstractAsyncContextManager[str]]
"""Makes a loopback port reachable inside a sandbox, at the `host:port` that it yields."""

# After this many attempts without one span, an agent's attempts no longer wait for any.
PATIENCE = 3


class AttemptTraces:
    """An attempt's view of tracing. This class itself stands for tracing that is off."""

    def __init__(self, endpoint: str = "") -> None:
        self.endpoint = endpoint
        """The OTLP/HTTP traces URL as the agent can reach it."""
        self.spans: list[Span] = []
        """Filled when the attempt's block is left."""

    def turn(self, number: int) -> AbstractAsyncContextManager[dict[str, str]]:
        """Brackets one turn and yields its trace headers. Entering may queue behind other turns."""
        return nullcontext({})


class _LiveTraces(AttemptTraces):
    def __init__(
        self, endpoint: str, collection: Collection, agent: AgentState, router: Router | None
    ) -> None:
        super().__init__(endpoint)
        self._collection = collection
        self._agent = agent
        self._router = router

    @asynccontextmanager
    async def turn(self, number: int) -> AsyncIterator[dict[str, str]]:
        async with self._agent.one_turn_at_a_time() if self._router else nullcontext():
            window = Window(number)
            self._collection.windows[window.trace_id] = window
            if self._router:
                self._router.expect(window.trace_id, self._collection, self._agent)
            try:
                if not self._agent.propagates:
                    # JavaScript rounds times down to a millisecond, which must not reach the turn before.
                    await asyncio.sleep(0.002)
                yield {"traceparent": f"00-{window.trace_id}-{window.span_id}-01"}
            finally:
                window.end_ms = now_ms()


class TraceHub:
    """Gives each attempt of a run its tracing. What goes wrong goes to `warn`, once, and is never raised."""

    def __init__(self, telemetry: Telemetry | None, warn: Callable[[str], object]) -> None:
        self._telemetry = telemetry
        self._report = warn
        self._warned: set[str] = set()
        self._agents: dict[Hashable, AgentState] = {}
        self._router = Router(self._warn)
        self._shared: Receiver | None = None
        self._starting = asyncio.Lock()

    def attempt(
        self, tracing: Tracing | None, agent_key: Hashable, forward: Forward | None = None
    ) -> AbstractAsyncContextManager[AttemptTraces]:
        """Opens one attempt's tracing.

        `agent_key` is equal for attempts on one agent, and its text names that agent in warnings.
        """
        if tracing is None and self._telemetry is None:
            return nullcontext(AttemptTraces())
        if agent_key not in self._agents:
            self._agents[agent_key] = AgentState(str(agent_key), self._warn)
        return self._attempt(tracing or Tracing(), self._agents[agent_key], forward)

    async def close(self) -> None:
        if self._shared:
            self._shared.close()

    @asynccontextmanager
    async def _attempt(
        self, tracing: Tracing, agent: AgentState, forward: Forward | None
    ) -> AsyncIterator[AttemptTraces]:
        options = self._telemetry or Telemetry()
        shared = tracing.shared_receiver or (options.port is not None and forward is None)
        collection = Collection(tracing.span_rules)
        stack = AsyncExitStack()
        try:
            endpoint = await self._open(stack, options, None if shared else collection, forward)
            if not endpoint:
                yield AttemptTraces()
                return
            traces = _LiveTraces(endpoint, collection, agent, self._router if shared else None)
            try:
                try:
                    yield traces
                except Exception:
                    await self._wait(collection, agent, options.wait)
                    raise
                await self._wait(collection, agent, options.wait)
            finally:
                self._router.forget(collection)
                traces.spans.extend(self._finish(collection, agent, shared=shared))
        finally:
            try:
                await stack.aclose()
            except Exception as error:
                self._warn("forward", f"The way from a sandbox to the span receiver did not close: {error}")

    async def _open(
        self, stack: AsyncExitStack, options: Telemetry, own: Collection | None, forward: Forward | None
    ) -> str:
        """The endpoint, or "" if there can be none. Without a collection of its own, the attempt shares."""
        host = LOOPBACK if own and forward else options.host
        port = 0 if own else options.port or 0
        try:
            if own:
                receiver = await self._listen(own.add, host, port)
                stack.callback(receiver.close)
            else:
                async with self._starting:
                    receiver = self._shared = self._shared or await self._listen(
                        self._router.deliver, host, port
                    )
        except Exception as error:
            self._warn(
                "listen",
                f"Spans cannot be received at {host}:{port} ({error}), so attempts go without traces. "
                "Free that address, or set another in Telemetry(host=, port=).",
            )
            return ""
        if forward is None:
            return options.endpoint(receiver.port)
        try:
            return f"http://{await stack.enter_async_context(forward(receiver.port))}{TRACES_PATH}"
        except Exception as error:
            self._warn("forward", f"A sandbox cannot reach the span receiver, so it has no trace: {error}")
            return ""

    async def _listen(self, deliver: Callable[[Span, int], None], host: str, port: int) -> Receiver:
        # On a thread, since loading aiohttp would stall every attempt in flight.
        module = await asyncio.to_thread(importlib.import_module, "niceeval.telemetry.receiver")
        receiver: Receiver = module.Receiver(deliver, self._warn)
        await receiver.listen(host, port)
        return receiver

    async def _wait(self, collection: Collection, agent: AgentState, seconds: float) -> None:
        if not collection.windows:
            return
        if collection.spans or agent.heard or agent.propagates or agent.silent_attempts < PATIENCE:
            await collection.settle(seconds)
        agent.heard |= bool(collection.spans)
        agent.silent_attempts += not collection.spans
        if not agent.heard and agent.silent_attempts == PATIENCE:
            self._warn(
                f"silent {agent.name}",
                f"Tracing is on, but {agent.name} sent no spans in time for {PATIENCE} attempts. Point its "
                "exporter at ctx.telemetry.endpoint, and flush it after each turn.",
            )

    def _finish(self, collection: Collection, agent: AgentState, *, shared: bool) -> list[Span]:
        # Only now, after the wait for late spans, since one of those may have lifted the guard.
        if shared and not agent.propagates and (collection.spans or agent.held_up):
            agent.warn_turns_are_serial()
        if collection.overflowed:
            self._warn(
                f"flood {agent.name}",
                f"{agent.name} sent over {MAX_SPANS:,} spans or {MAX_BYTES >> 20} MiB of them in one "
                "attempt, and the rest were left out. Have it export fewer.",
            )
        return thin(collection.spans)

    def _warn(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            self._report(message)
