"""Calls to the runner's sandbox, and the processes that they start."""

import asyncio
import itertools
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from ._outbox import Outbox, wake
from ._proto import PIECE, pb
from ._values import to_bytes

T = TypeVar("T")

MAX_UNREAD = 256 << 20
ErrorCode = Literal["not_found", "unsupported", "other"]
_CODES: dict[int, ErrorCode] = {
    pb.SandboxErrorCode.NOT_FOUND: "not_found",
    pb.SandboxErrorCode.UNSUPPORTED: "unsupported",
}


class SandboxError(Exception):
    """The sandbox could not carry out a call. A non-zero exit code is not such an error.

    Args:
        message: What went wrong.
        code: `not_found` for a missing file or program, `unsupported` if there is no sandbox or it cannot do
            this, and `other` for the rest.
    """

    def __init__(self, message: str, code: ErrorCode = "other") -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class CommandResult:
    """A finished command's `exit_code` (128+n after signal n), `stdout` and `stderr`."""

    exit_code: int
    stdout: str
    stderr: str


class Call:
    """The replies to one call. The transport's thread feeds it, and any loop may wait on it."""

    def __init__(self, id: int, outbox: Outbox, stderr_tail: int | None) -> None:
        self.lock = threading.Lock()
        self.output = bytearray()
        self.stderr = bytearray()
        self.ended = False
        self.exit_code = 0
        self.gateway: pb.Gateway | None = None
        self._id = id
        self._outbox = outbox
        self._stderr_tail = stderr_tail
        self._error: SandboxError | None = None
        self._waiters: list[asyncio.Future[None]] = []

    def send(self, call: pb.SandboxCall) -> None:
        if not self.ended:
            call.id = self._id
            self._outbox.put(pb.SetupResponse(sandbox=call))

    def feed(self, reply: pb.SandboxReply) -> None:
        with self.lock:
            self.output += reply.stdout or reply.data or b""
            self.stderr += reply.stderr or b""
            if self._stderr_tail:
                del self.stderr[: -self._stderr_tail]
            if reply.exit_code is not None or reply.done is not None or reply.gateway is not None:
                self.exit_code, self.gateway = reply.exit_code or 0, reply.gateway
                self.ended = True
            self._wake()
        if reply.error is not None:
            self.fail(SandboxError(reply.error.message, _CODES.get(reply.error.code, "other")))
        elif len(self.output) + len(self.stderr) > MAX_UNREAD:
            self.send(pb.SandboxCall(kill=pb.Kill()))
            self.fail(
                SandboxError("over 256 MiB of output is unread: spawn the command and read as it comes")
            )

    def fail(self, error: SandboxError) -> None:
        with self.lock:
            self._error, self.ended = error, True
            self._wake()

    async def until(self, ready: Callable[[], bool] = lambda: False) -> None:
        """Waits until `ready()` is true or the call ends. Raises if the call failed first."""
        while True:
            with self.lock:
                if ready():
                    return
                if self._error:
                    raise self._error
                if self.ended:
                    return
                waiter = asyncio.get_running_loop().create_future()
                self._waiters.append(waiter)
            await waiter

    def take(self, size: int | None = None) -> bytes:
        with self.lock:
            data = bytes(self.output[:size])
            del self.output[:size]
        return data

    def _wake(self) -> None:
        while self._waiters:
            wake(self._waiters.pop())


class Calls:
    """An attempt's open calls, by id."""

    def __init__(self, outbox: Outbox) -> None:
        self.loop = asyncio.get_running_loop()
        self._outbox = outbox
        self._ids = itertools.count(1)
        self._open: dict[int, Call] = {}
        self._gone = False

    def open(self, request: pb.SandboxCall, stderr_tail: int | None = None) -> Call:
        id = next(self._ids)
        call = self._open[id] = Call(id, self._outbox, stderr_tail)
        if self._gone:
            self.close()
        call.send(request)
        return call

    def feed(self, reply: pb.SandboxReply) -> None:
        if call := self._open.get(reply.id):
            call.feed(reply)
            if call.ended:
                self._open.pop(reply.id, None)

    def close(self) -> None:
        self._gone = True
        for id in list(self._open):
            if call := self._open.pop(id, None):
                call.fail(SandboxError("the sandbox is gone: the runner has ended this attempt"))


class Process:
    """A program that `Sandbox.spawn` started. If it could not start, reading or waiting raises."""

    def __init__(self, call: Call) -> None:
        self._call = call

    @property
    def stderr(self) -> str:
        """The last MiB of the process's error output so far."""
        with self._call.lock:
            return self._call.stderr.decode(errors="replace")

    async def read(self) -> bytes:
        """Returns the output since the last read, and waits if there is none yet. Empty at the end."""
        await self._call.until(lambda: bool(self._call.output))
        return self._call.take()

    async def readline(self) -> str | None:
        """Returns the next line of output without its line ending, or None at the end."""
        output, searched, newline = self._call.output, 0, -1

        def has_line() -> bool:
            nonlocal searched, newline
            newline, searched = output.find(b"\n", searched), len(output)
            return newline >= 0

        await self._call.until(has_line)
        line = self._call.take(newline + 1 or None)
        return line.decode(errors="replace").removesuffix("\n").removesuffix("\r") if line else None

    async def lines(self) -> AsyncIterator[str]:
        """Yields the remaining lines of output, without their line endings."""
        while (line := await self.readline()) is not None:
            yield line

    async def write(self, data: str | bytes) -> None:
        """Sends `data` to the process's standard input. It is dropped if the process has ended."""
        data = to_bytes(data)
        for start in range(0, len(data), PIECE):
            self._call.send(pb.SandboxCall(stdin=pb.Stdin(data[start : start + PIECE])))

    async def close_stdin(self) -> None:
        """Closes the process's standard input."""
        self._call.send(pb.SandboxCall(stdin=pb.Stdin(close=True)))

    async def kill(self) -> None:
        """Asks the sandbox to end the process and its children. Use `wait` to know when they have ended."""
        self._call.send(pb.SandboxCall(kill=pb.Kill()))

    async def wait(self) -> int:
        """Waits for the exit code, which is 128+n after signal n. Unread output can still be read."""
        await self._call.until()
        return self._call.exit_code


class Blocking:
    """Base of the blocking wrappers, which run each coroutine on the transport's loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


class SyncProcess(Blocking):
    """A `Process` with blocking methods, which `SyncSandbox.spawn` returns."""

    def __init__(self, process: Process, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self._process = process

    @property
    def stderr(self) -> str:
        """The last MiB of the process's error output so far."""
        return self._process.stderr

    def read(self) -> bytes:
        """Returns the output since the last read. See `Process.read`."""
        return self._wait(self._process.read())

    def readline(self) -> str | None:
        """Returns the next line of output, or None at the end."""
        return self._wait(self._process.readline())

    def lines(self) -> Iterator[str]:
        """Yields the remaining lines of output."""
        return iter(self.readline, None)

    def write(self, data: str | bytes) -> None:
        """Sends `data` to the process's standard input."""
        self._wait(self._process.write(data))

    def close_stdin(self) -> None:
        """Closes the process's standard input."""
        self._wait(self._process.close_stdin())

    def kill(self) -> None:
        """Asks the sandbox to end the process and its children."""
        self._wait(self._process.kill())

    def wait(self) -> int:
        """Waits for the exit code. See `Process.wait`."""
        return self._wait(self._process.wait())
