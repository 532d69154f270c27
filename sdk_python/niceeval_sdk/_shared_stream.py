"""Serves calls that come as frames on one stream. shared_stream.proto has the rules."""

import asyncio
import logging
import struct
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping

from grpclib import GRPCError, Status

from ._proto import MAX_MESSAGE, pb
from ._transport import Call, receive

HEADER = struct.Struct(">IBI")
MAX_DATA = 1 << 16
MAX_BATCH = 1 << 20
WINDOW = 1 << 18
# A batch costs the runner more than its frames do, so a busy stream waits a moment to fill one.
BUSY_CALLS = 16
LINGER_SECONDS = 0.003
OPEN, PIECE, MESSAGE, END, CANCEL, CREDIT = (
    int(pb.FrameKind[name]) for name in ("OPEN", "PIECE", "MESSAGE", "END", "CANCEL", "CREDIT")
)

Method = Callable[[Call], Awaitable[None]]


class SharedStream:
    """One Carry call, and the calls that are open on it."""

    def __init__(self, carrier: Call, methods: Mapping[bytes, Method]) -> None:
        self._carrier, self._methods = carrier, methods
        self._open: dict[int, tuple[_SharedCall, asyncio.Task[None]]] = {}
        self._outgoing: deque[bytes] = deque()
        self._has_frames = asyncio.Event()

    async def serve(self) -> None:
        writer = asyncio.create_task(self._write())
        try:
            while (batch := await receive(self._carrier, pb.CarryRequest)) is not None:
                for number, kind, data in _frames_in(batch.frames):
                    self._take(number, kind, data)
        finally:
            writer.cancel()
            for number in list(self._open):
                self._cancel(number)

    def put(self, number: int, kind: int, data: bytes) -> None:
        self._outgoing.append(HEADER.pack(number, kind, len(data)) + data)
        self._has_frames.set()

    def _take(self, number: int, kind: int, data: bytes) -> None:
        if kind == OPEN:
            if number in self._open:
                raise GRPCError(Status.INVALID_ARGUMENT, f"call {number} is open already")
            call = _SharedCall(self, number)
            self._open[number] = call, asyncio.create_task(self._answer(call, data))
        elif number not in self._open:
            return
        elif kind == CANCEL:
            self._cancel(number)
        else:
            self._open[number][0].take(kind, data)

    def _cancel(self, number: int) -> None:
        # A step later, so that a call opened just now has entered its `try`.
        asyncio.get_running_loop().call_soon(self._open.pop(number)[1].cancel)

    async def _answer(self, call: "_SharedCall", name: bytes) -> None:
        status, text = Status.OK, ""
        try:
            if name not in self._methods:
                raise GRPCError(Status.UNIMPLEMENTED, "the shared stream carries Setup, Send and Teardown")
            await self._methods[name](call)
        except GRPCError as error:
            status, text = error.status, error.message or ""
        except Exception:
            logging.getLogger(__name__).exception("a call failed")
            status, text = Status.UNKNOWN, "Internal Server Error"
        if self._open.pop(call.number, None):
            self.put(call.number, END, bytes([status.value]) + text.encode(errors="replace"))

    async def _write(self) -> None:
        while await self._has_frames.wait():
            if len(self._open) > BUSY_CALLS and len(self._outgoing) < len(self._open):
                await asyncio.sleep(LINGER_SECONDS)
            batch = bytearray()
            while self._outgoing and len(batch) < MAX_BATCH:
                batch += self._outgoing.popleft()
            if not self._outgoing:
                self._has_frames.clear()
            await self._carrier.send(bytes(pb.CarryResponse(bytes(batch))))


class _SharedCall:
    """One call on a shared stream, with its window in each direction."""

    def __init__(self, stream: SharedStream, number: int) -> None:
        self.number = number
        self._stream = stream
        self._our_window = self._their_window = WINDOW
        self._read_since_credit = 0
        self._unread: deque[tuple[int, bytes]] = deque()
        self._readable: asyncio.Future[None] | None = None
        self._writable: asyncio.Future[None] | None = None

    def take(self, kind: int, data: bytes) -> None:
        if kind in (MESSAGE, PIECE, END):
            if kind != END and self._their_window <= 0:
                raise GRPCError(Status.INVALID_ARGUMENT, f"call {self.number} went past its window")
            self._their_window -= HEADER.size + len(data)
            self._unread.append((kind, data))
            _wake(self._readable)
        elif kind == CREDIT:
            self._our_window += int.from_bytes(data)
            _wake(self._writable)

    async def receive(self) -> bytes | None:
        pieces, size = [], 0
        while True:
            while not self._unread:
                self._readable = asyncio.get_running_loop().create_future()
                await self._readable
            if self._unread[0][0] == END:
                return None
            kind, data = self._unread.popleft()
            self._give_credit(HEADER.size + len(data))
            pieces.append(data)
            if (size := size + len(data)) > MAX_MESSAGE:
                raise GRPCError(Status.RESOURCE_EXHAUSTED, f"a message is over the limit of {MAX_MESSAGE:,}")
            if kind == MESSAGE:
                return b"".join(pieces)

    async def send(self, message: bytes) -> None:
        for at in range(0, len(message) or 1, MAX_DATA):
            while self._our_window <= 0:
                self._writable = asyncio.get_running_loop().create_future()
                await self._writable
            data = message[at : at + MAX_DATA]
            self._our_window -= HEADER.size + len(data)
            self._stream.put(self.number, PIECE if at + MAX_DATA < len(message) else MESSAGE, data)

    def _give_credit(self, size: int) -> None:
        self._read_since_credit += size
        if self._read_since_credit >= WINDOW // 2:
            self._stream.put(self.number, CREDIT, self._read_since_credit.to_bytes(4))
            self._their_window += self._read_since_credit
            self._read_since_credit = 0


def _frames_in(batch: bytes) -> Iterator[tuple[int, int, bytes]]:
    at = 0
    while at < len(batch):
        if at + HEADER.size > len(batch):
            raise GRPCError(Status.INVALID_ARGUMENT, "a frame's header is cut short")
        number, kind, size = HEADER.unpack_from(batch, at)
        at += HEADER.size + size
        if size > MAX_DATA or at > len(batch):
            raise GRPCError(Status.INVALID_ARGUMENT, "a frame is over the limit, or is cut short")
        yield number, kind, batch[at - size : at]


def _wake(waiter: asyncio.Future[None] | None) -> None:
    if waiter is not None and not waiter.done():
        waiter.set_result(None)
