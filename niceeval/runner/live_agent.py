"""The agent behind an adapter, as an eval reaches it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, nullcontext

from niceeval.client import Lease
from niceeval.model import Attachment, AttemptError, Exchange, Transcript
from niceeval.runner.deadline import Deadline
from niceeval.runner.services import Offer
from niceeval.sandbox import SandboxError, Workspace


class LiveAgent:
    """Sends an eval's turns over a lease, each inside the brackets of the attempt's services and sandbox."""

    def __init__(
        self,
        lease: Lease,
        transcript: Transcript,
        offers: list[Offer],
        workspace: Workspace | None,
        deadline: Deadline,
    ) -> None:
        self._lease = lease
        self._transcript = transcript
        self._offers = offers
        self._workspace = workspace
        self._deadline = deadline
        self._sending: dict[asyncio.Event, asyncio.Task[object] | None] = {}

    async def send(self, turn: Exchange, files: Sequence[Attachment], enough: Callable[[], bool]) -> None:
        ended = asyncio.Event()
        self._sending[ended] = asyncio.current_task()
        try:
            async with AsyncExitStack() as stack:
                if turn.record.timeout:
                    stack.enter_context(self._deadline.exempt())
                headers: dict[str, str] = {}
                for offer in self._offers:
                    with self._deadline.paused() if offer.queues else nullcontext():
                        headers |= await stack.enter_async_context(offer.turn(turn))
                if self._workspace:
                    await stack.enter_async_context(self._workspace.turn())
                await self._lease.send(turn, files, enough, headers)
        except SandboxError as error:
            raise AttemptError("sandbox", str(error)) from None
        finally:
            self._transcript.end_turn(turn)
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
