"""What the runner sends on an attempt's Setup stream."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator

from niceeval.protocol.v1 import agent_pb2 as pb
from niceeval.protocol.v1 import sandbox_pb2


class Outbox:
    """Queues a Setup stream's requests, since grpc.aio allows a stream one writer."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[tuple[pb.SetupRequest, asyncio.Event | None] | None] = asyncio.Queue()

    async def requests(self, start: pb.AttemptStart) -> AsyncIterator[pb.SetupRequest]:
        yield pb.SetupRequest(start=start)
        while item := await self._queue.get():
            request, written = item
            yield request
            if written is not None:
                written.set()

    def cancel_turn(self, number: int) -> None:
        self._queue.put_nowait((pb.SetupRequest(cancel_turn=pb.CancelTurn(turn=number)), None))

    async def reply(self, reply: sandbox_pb2.SandboxReply) -> None:
        """Returns once the reply is written."""
        written = asyncio.Event()
        self._queue.put_nowait((pb.SetupRequest(sandbox=reply), written))
        await written.wait()

    def close(self) -> None:
        self._queue.put_nowait(None)
