"""An adapter's calls as frames on one gRPC stream. shared_stream.proto has the rules."""

from __future__ import annotations

import asyncio
import struct
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Generic, Self, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from niceeval.client.calls import MAX_MESSAGE, Call, Metadata, SetupCall
from niceeval.protocol.v1 import agent_pb2 as pb
from niceeval.protocol.v1.shared_stream_pb2 import FRAME_KIND_CANCEL as CANCEL
from niceeval.protocol.v1.shared_stream_pb2 import FRAME_KIND_CREDIT as CREDIT
from niceeval.protocol.v1.shared_stream_pb2 import FRAME_KIND_END as END
from niceeval.protocol.v1.shared_stream_pb2 import FRAME_KIND_MESSAGE as MESSAGE
from niceeval.protocol.v1.shared_stream_pb2 import FRAME_KIND_OPEN as OPEN
from niceeval.protocol.v1.shared_stream_pb2 import FRAME_KIND_PIECE as PIECE
from niceeval.protocol.v1.shared_stream_pb2 import CarryRequest, CarryResponse

CARRY = "/niceeval.protocol.v1.SharedStreamService/Carry"
HEADER = struct.Struct(">IBI")
MAX_DATA = 1 << 16
MAX_BATCH = 1 << 20
WINDOW = 1 << 18

Reply = TypeVar("Reply", bound=Message)
_CODES = {code.value[0]: code for code in grpc.StatusCode}


class BadFrame(Exception):
    """The adapter broke the rules of the stream."""


def frames_in(batch: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each frame's call number, kind and data. Raises BadFrame."""
    at = 0
    while at < len(batch):
        if at + HEADER.size > len(batch):
            raise BadFrame("a frame's header is cut short")
        number, kind, size = HEADER.unpack_from(batch, at)
        at += HEADER.size + size
        if size > MAX_DATA or at > len(batch):
            raise BadFrame(f"a frame's length of {size:,} is over the limit, or more than was sent")
        yield number, kind, batch[at - size : at]


class SharedStream:
    """Makes calls as frames on one stream. When that breaks, every call on it ends as UNAVAILABLE."""

    def __init__(self, channel: grpc.aio.Channel, auth: Metadata) -> None:
        self.broken: str | None = None
        """Why the stream has ended, if it has."""
        self.open: dict[int, _SharedCall[Any]] = {}
        self._last_number = 0
        self._outgoing: deque[bytes] = deque()
        self._has_frames = asyncio.Event()
        carry: Any = channel.stream_stream(CARRY, CarryRequest.SerializeToString, CarryResponse.FromString)
        self._stream = carry(self._batches(), metadata=auth)
        self._reader = asyncio.create_task(self._read())

    def setup(self, attempt_id: str) -> SetupCall:
        return self._begin(b"Setup", pb.SetupResponse.FromString)

    def send(self, request: pb.SendRequest) -> Call[pb.SendResponse]:
        call = self._begin(b"Send", pb.SendResponse.FromString)
        call.write(request)
        return call

    def teardown(self, request: pb.TeardownRequest, timeout: int | None = None) -> Call[pb.TeardownResponse]:
        call = self._begin(b"Teardown", pb.TeardownResponse.FromString)
        call.write(request)
        if timeout is not None:
            call.expire_in(timeout)
        return call

    def put(self, number: int, kind: int, data: bytes = b"") -> None:
        """Queues a frame."""
        self._outgoing.append(HEADER.pack(number, kind, len(data)) + data)
        self._has_frames.set()

    async def close(self) -> None:
        self._break("the runner closed the shared stream")
        await asyncio.wait([self._reader])

    def _begin(self, method: bytes, parse: Callable[[bytes], Reply]) -> _SharedCall[Reply]:
        number = self._last_number = self._last_number + 1
        call = self.open[number] = _SharedCall(self, number, parse)
        if self.broken is None:
            self.put(number, OPEN, method)
        else:
            call.end(grpc.StatusCode.UNAVAILABLE, self.broken)
        return call

    async def _batches(self) -> AsyncIterator[CarryRequest]:
        while self.broken is None:
            batch = bytearray()
            while self._outgoing and len(batch) < MAX_BATCH:
                batch += self._outgoing.popleft()
            if batch:
                yield CarryRequest(frames=bytes(batch))
            else:
                self._has_frames.clear()
                await self._has_frames.wait()

    async def _read(self) -> None:
        why = "the adapter ended the shared stream"
        try:
            async for batch in self._stream:
                if batch is None:  # how grpc.aio gives what it cannot parse
                    raise BadFrame("a message is not a CarryResponse")
                for number, kind, data in frames_in(batch.frames):
                    if call := self.open.get(number):
                        call.take(kind, data)
        except grpc.aio.AioRpcError as error:
            why = error.details() or error.code().name
        except BadFrame as error:
            why = f"the adapter broke the rules of the shared stream: {error}"
        finally:
            self._break(why)

    def _break(self, why: str) -> None:
        self.broken = self.broken or why
        self._stream.cancel()
        self._has_frames.set()
        for call in list(self.open.values()):
            call.end(grpc.StatusCode.UNAVAILABLE, self.broken)


class _SharedCall(Generic[Reply]):
    """One call on a shared stream, with its window in each direction."""

    def __init__(self, stream: SharedStream, number: int, parse: Callable[[bytes], Reply]) -> None:
        self._stream, self._number, self._parse = stream, number, parse
        self._our_window = self._their_window = WINDOW
        self._read_since_credit = 0
        self._unsent: deque[tuple[int, bytes]] = deque()
        self._unread: deque[tuple[int, bytes]] = deque()
        self._status: tuple[grpc.StatusCode | None, str] | None = None
        self._done_writing = False
        self._readable: asyncio.Future[None] | None = None
        self._drained: asyncio.Event | None = None
        self._timer: asyncio.TimerHandle | None = None

    def write(self, request: Message) -> None:
        if self._status or self._done_writing:
            return
        data = request.SerializeToString()
        if len(data) > MAX_MESSAGE:
            self._abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "a request is over the limit of 64 MiB")
            return
        for at in range(0, len(data) or 1, MAX_DATA):
            self._unsent.append((PIECE if at + MAX_DATA < len(data) else MESSAGE, data[at : at + MAX_DATA]))
        self._flush()

    async def drain(self) -> None:
        if self._unsent or self._status:
            self._drained = self._drained or asyncio.Event()
            await self._drained.wait()

    def done_writing(self) -> None:
        if not (self._status or self._done_writing):
            self._done_writing = True
            self._unsent.append((END, b""))
            self._flush()

    def cancel(self) -> None:
        self._abort(None, "")

    def expire_in(self, seconds: int) -> None:
        """Sets a deadline. It counts a second at a time, so that a blocked loop does not use it up."""
        if seconds <= 0:
            self._abort(grpc.StatusCode.DEADLINE_EXCEEDED, "Deadline Exceeded")
        elif not self._status:
            self._timer = asyncio.get_running_loop().call_later(1, self.expire_in, seconds - 1)

    def take(self, kind: int, data: bytes) -> None:
        """Takes a frame from the adapter."""
        if kind in (MESSAGE, PIECE):
            if self._their_window <= 0:
                raise BadFrame("it sent more than a call's window allows")
            self._their_window -= HEADER.size + len(data)
            self._unread.append((kind, data))
            self._wake()
        elif kind == END:
            code = _CODES.get(data[0] if data else -1, grpc.StatusCode.UNKNOWN)
            self.end(code, data[1:].decode(errors="replace"))
        elif kind == CREDIT:
            self._our_window += int.from_bytes(data)
            self._flush()

    def end(self, code: grpc.StatusCode | None, details: str) -> None:
        """Ends the call, with no code if it was cancelled here. What has arrived can still be read."""
        self._status = code, details
        self._stream.open.pop(self._number, None)
        self._unsent.clear()
        if self._timer:
            self._timer.cancel()
        self._wake()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Reply:
        pieces, size = [], 0
        while self._unread or not self._status:
            if not self._unread:
                self._readable = asyncio.get_running_loop().create_future()
                await self._readable
                continue
            kind, data = self._unread.popleft()
            self._give_credit(HEADER.size + len(data))
            pieces.append(data)
            if (size := size + len(data)) > MAX_MESSAGE:
                raise self._refuse(
                    grpc.StatusCode.RESOURCE_EXHAUSTED, "a message is over the limit of 64 MiB"
                )
            if kind == MESSAGE:
                try:
                    return self._parse(b"".join(pieces))
                except DecodeError as error:
                    raise self._refuse(grpc.StatusCode.INTERNAL, str(error)) from None
        code, details = self._status
        if code is None:
            raise asyncio.CancelledError
        if code != grpc.StatusCode.OK:
            raise _error(code, details)
        if pieces:
            raise _error(grpc.StatusCode.INTERNAL, "the call ended in the middle of a message")
        raise StopAsyncIteration

    def _give_credit(self, size: int) -> None:
        self._read_since_credit += size
        if self._read_since_credit >= WINDOW // 2 and not self._status:
            self._stream.put(self._number, CREDIT, self._read_since_credit.to_bytes(4))
            self._their_window += self._read_since_credit
            self._read_since_credit = 0

    def _flush(self) -> None:
        while self._unsent and self._our_window > 0:
            kind, data = self._unsent.popleft()
            self._our_window -= HEADER.size + len(data)
            self._stream.put(self._number, kind, data)
        if self._drained and not self._unsent:
            self._drained.set()
            self._drained = None

    def _refuse(self, code: grpc.StatusCode, details: str) -> grpc.aio.AioRpcError:
        self._abort(code, details)
        return _error(code, details)

    def _abort(self, code: grpc.StatusCode | None, details: str) -> None:
        if not self._status:
            self._stream.put(self._number, CANCEL)
            self.end(code, details)

    def _wake(self) -> None:
        if self._readable and not self._readable.done():
            self._readable.set_result(None)


def _error(code: grpc.StatusCode, details: str) -> grpc.aio.AioRpcError:
    return grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata(), details)
