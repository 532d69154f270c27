"""Messages on their way from any thread to the one task that writes a stream."""

import asyncio
import threading
from collections import deque

import betterproto2

from ._proto import MAX_MESSAGE, PIECE

MAX_BACKLOG = 1 << 30


class Outbox:
    """A thread-safe queue of encoded messages for one stream.

    With `merge`, waiting messages are sent as one: joined protobuf messages read as their union.
    """

    def __init__(self, *, merge: bool = False) -> None:
        self._merge = merge
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._waiting: deque[tuple[bytes, bool]] = deque()
        self._size = 0
        self._closed = False
        self._wakeup: asyncio.Future[None] | None = None

    @property
    def closed(self) -> bool:
        return self._closed

    def put(self, message: betterproto2.Message, *, ends_batch: bool = False) -> None:
        """Queues a message, unless closed. With `ends_batch`, no later one is merged into it."""
        data = bytes(message)
        if len(data) > MAX_MESSAGE:
            raise ValueError(
                f"a message of {len(data):,} bytes is over the limit of 64 MiB: send less at once"
            )
        with self._lock:
            if self._size > MAX_BACKLOG:
                raise BufferError(
                    "over 1 GiB is waiting for the runner to read it: send less, or more slowly"
                )
            if not self._closed:
                self._waiting.append((data, ends_batch))
                self._size += len(data)
                self._wake()

    def close(self, last: betterproto2.Message | None = None) -> None:
        """Ends the stream after the queued messages and then `last`."""
        data = None if last is None else bytes(last)
        with self._lock:
            if data is not None and not self._closed:
                self._waiting.append((data, True))
            self._closed = True
            self._wake()

    def __aiter__(self) -> "Outbox":
        return self

    async def __anext__(self) -> bytes:
        while True:
            with self._lock:
                if self._waiting:
                    return self._batch()
                if self._closed:
                    raise StopAsyncIteration
                wakeup = self._wakeup = self._loop.create_future()
            await wakeup

    def _batch(self) -> bytes:
        batch, size = [], 0
        while True:
            data, ends = self._waiting.popleft()
            batch.append(data)
            size += len(data)
            if ends or not (self._merge and self._waiting) or size + len(self._waiting[0][0]) > PIECE:
                self._size -= size
                return b"".join(batch)

    def _wake(self) -> None:
        wake(self._wakeup)
        self._wakeup = None


def wake(waiter: asyncio.Future[None] | None) -> None:
    """Resolves a future of any loop, from any thread."""
    if waiter is not None and not waiter.done():
        waiter.get_loop().call_soon_threadsafe(lambda: None if waiter.done() else waiter.set_result(None))
