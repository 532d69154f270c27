"""An attempt's three calls, whichever way they travel, and the ordinary way: a gRPC call for each."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import Any, Protocol, TypeVar

import grpc

from niceeval.protocol.v1 import agent_pb2 as pb
from niceeval.protocol.v1.agent_pb2_grpc import AgentServiceStub

MAX_MESSAGE = 64 << 20

Reply = TypeVar("Reply", covariant=True)
Metadata = Sequence[tuple[str, str]]


class Call(Protocol[Reply]):
    """A call's replies. Reading raises AioRpcError for any status but OK, and CancelledError if cancelled."""

    def __aiter__(self) -> AsyncIterator[Reply]: ...

    def cancel(self) -> object: ...


class SetupCall(Call[pb.SetupResponse], Protocol):
    """The Setup call, on which the runner goes on writing."""

    def write(self, request: pb.SetupRequest) -> None:
        """Queues a request."""

    async def drain(self) -> None:
        """Waits until the queued requests have gone."""

    def done_writing(self) -> None:
        """Closes the runner's side, after the queued requests."""


class Calls(Protocol):
    """The calls that an attempt makes."""

    def setup(self, attempt_id: str) -> SetupCall: ...

    def send(self, request: pb.SendRequest) -> Call[pb.SendResponse]: ...

    def teardown(
        self, request: pb.TeardownRequest, timeout: int | None = None
    ) -> Call[pb.TeardownResponse]: ...


class OrdinaryCalls:
    """Makes each call as a gRPC call of its own, which proxies can route."""

    def __init__(self, channel: grpc.aio.Channel, auth: Metadata) -> None:
        self._stub: Any = AgentServiceStub(channel)  # type: ignore[no-untyped-call]
        self._auth = auth

    def setup(self, attempt_id: str) -> SetupCall:
        return _OrdinarySetup(self._stub, self._metadata(attempt_id))

    def send(self, request: pb.SendRequest) -> Call[pb.SendResponse]:
        call: Call[pb.SendResponse] = self._stub.Send(request, metadata=self._metadata(request.attempt_id))
        return call

    def teardown(self, request: pb.TeardownRequest, timeout: int | None = None) -> Call[pb.TeardownResponse]:
        metadata = self._metadata(request.attempt_id)
        call: Call[pb.TeardownResponse] = self._stub.Teardown(request, metadata=metadata, timeout=timeout)
        return call

    def _metadata(self, attempt_id: str) -> Metadata:
        return (*self._auth, ("niceeval-attempt", attempt_id))


class _OrdinarySetup:
    def __init__(self, stub: Any, metadata: Metadata) -> None:
        # grpc.aio allows a stream one writer, so everything to send goes through this queue.
        self._outgoing: asyncio.Queue[pb.SetupRequest | asyncio.Event | None] = asyncio.Queue()
        self._call: Call[pb.SetupResponse] = stub.Setup(self._requests(), metadata=metadata)

    def __aiter__(self) -> AsyncIterator[pb.SetupResponse]:
        return aiter(self._call)

    def write(self, request: pb.SetupRequest) -> None:
        self._outgoing.put_nowait(request)

    async def drain(self) -> None:
        self._outgoing.put_nowait(reached := asyncio.Event())
        await reached.wait()

    def done_writing(self) -> None:
        self._outgoing.put_nowait(None)

    def cancel(self) -> None:
        self._call.cancel()
        self.done_writing()

    async def _requests(self) -> AsyncIterator[pb.SetupRequest]:
        while (item := await self._outgoing.get()) is not None:
            if isinstance(item, asyncio.Event):
                item.set()
            else:
                yield item
