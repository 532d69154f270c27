"""The agent as an eval reaches it: each turn traced, and its changes to the sandbox noted."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack

from niceeval.client import Lease
from niceeval.model import Attachment, AttemptError, Exchange
from niceeval.runner.deadline import Guard
from niceeval.sandbox import SandboxError, Workspace
from niceeval.telemetry import AttemptTraces


class LiveAgent:
    def __init__(
        self, lease: Lease, traces: AttemptTraces, workspace: Workspace | None, guard: Guard
    ) -> None:
        self._lease = lease
        self._traces = traces
        self._workspace = workspace
        self._guard = guard
        self._sending: dict[asyncio.Event, asyncio.Task[object] | None] = {}

    async def send(self, turn: Exchange, files: Sequence[Attachment], enough: Callable[[], bool]) -> None:
        ended = asyncio.Event()
        self._sending[ended] = asyncio.current_task()
        try:
            async with AsyncExitStack() as stack:
                headers = None
                if self._traces.endpoint:
                    with self._guard.paused():
                        headers = await stack.enter_async_context(self._traces.turn(turn.record.turn))
                if self._workspace:
                    await stack.enter_async_context(self._workspace.turn())
                await self._lease.send(turn, files, enough, headers)
        except SandboxError as error:
            raise AttemptError("sandbox", str(error)) from None
        finally:
            if turn.record.status == "running":
                turn.record.status = "lost"
                turn.record.mark_partial("it did not reach its end")
            del self._sending[ended]
            ended.set()

    async def stop(self) -> None:
        """Ends the turns that the eval left running, and waits for their usage and their diff."""
        sending = dict(self._sending)
        for task in sending.values():
            if task and not task.cancelling():
                task.cancel()
        for ended in sending:
            await ended.wait()
