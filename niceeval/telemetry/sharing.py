"""Tells apart the attempts that share one receiver."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from niceeval.model import Span
from niceeval.telemetry.collection import Collection


class AgentState:
    """What a run has learnt of one agent's tracing."""

    def __init__(self, name: str, warn: Callable[[str, str], None]) -> None:
        self._warn = warn
        self._alone = asyncio.Lock()
        self.name = name
        self.propagates = False
        """A span has come back with a turn's trace id."""
        self.held_up = False
        """A turn has had to wait for another."""
        self.heard = False
        self.silent_attempts = 0

    def confirm_propagation(self) -> None:
        """Notes that the agent passes trace ids on, so that its turns may run at once."""
        if not self.propagates:
            self.propagates = True
            # On behalf of the turn that holds it. Each waiter then lets in the next.
            if self._alone.locked():
                self._alone.release()

    @asynccontextmanager
    async def one_turn_at_a_time(self) -> AsyncIterator[None]:
        """Lets one turn run at a time, for as long as time is all that tells their spans apart."""
        held = not self.propagates
        if held:
            self.held_up |= self._alone.locked()
            await self._alone.acquire()
            if self.propagates:
                self._alone.release()
        try:
            yield
        finally:
            if held and not self.propagates:
                self._alone.release()

    def warn_turns_are_serial(self) -> None:
        self._warn(
            f"serial {self.name}",
            f"No span from {self.name} has carried its turn's traceparent yet. Until one does, its turns run "
            "one at a time and spans are matched to them by time. Pass it ctx.telemetry.headers.",
        )


class Router:
    """Hands each span to its attempt: by trace id or, failing that, by time."""

    def __init__(self, warn: Callable[[str, str], None]) -> None:
        self._warn = warn
        self._open: dict[Collection, AgentState] = {}
        # A trace id outlives its attempt, so that a late span is not taken for another attempt's.
        self._owners: dict[str, tuple[AgentState, Collection | None]] = {}

    def expect(self, trace_id: str, collection: Collection, agent: AgentState) -> None:
        self._open[collection] = agent
        self._owners[trace_id] = agent, collection

    def forget(self, collection: Collection) -> None:
        if agent := self._open.pop(collection, None):
            self._owners.update(dict.fromkeys(collection.windows, (agent, None)))

    def deliver(self, span: Span, size: int) -> None:
        if span.trace_id not in self._owners:
            self._deliver_by_time(span, size)
            return
        agent, collection = self._owners[span.trace_id]
        if not agent.propagates:
            agent.confirm_propagation()
            for other in (other for other, its in self._open.items() if its is agent):
                other.drop_guesses()
        if collection:
            collection.add(span, size)
        else:
            self._warn(
                f"late {agent.name}",
                f"Spans from {agent.name} came after their attempt had ended, and were left out. "
                "Flush the exporter after each turn, or raise Telemetry(wait=).",
            )

    def _deliver_by_time(self, span: Span, size: int) -> None:
        running = [
            (collection, agent)
            for collection, agent in self._open.items()
            if not agent.propagates and any(window.holds(span) for window in collection.windows.values())
        ]
        if len(running) == 1:
            collection, _ = running[0]
            collection.add(span, size)
        elif running:
            self._warn(
                "ambiguous",
                "Spans with no traceparent came while several agents were at work, and were left out. "
                "Pass ctx.telemetry.headers on to the agents, or run one experiment at a time.",
            )
