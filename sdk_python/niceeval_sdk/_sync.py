"""The sandbox for a plain `def`: the same methods, blocking."""

import asyncio
import os
from collections.abc import Coroutine, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from ._process import CommandResult, Process

if TYPE_CHECKING:
    from ._sandbox import Sandbox

T = TypeVar("T")


class _Blocking:
    _loop: asyncio.AbstractEventLoop

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


class SyncProcess(_Blocking):
    """See `Process`."""

    def __init__(self, process: Process, loop: asyncio.AbstractEventLoop) -> None:
        self._process = process
        self._loop = loop

    @property
    def stderr(self) -> str:
        return self._process.stderr

    def read(self) -> bytes:
        return self._wait(self._process.read())

    def readline(self) -> str | None:
        return self._wait(self._process.readline())

    def lines(self) -> Iterator[str]:
        return iter(self.readline, None)

    def write(self, data: str | bytes) -> None:
        self._wait(self._process.write(data))

    def close_stdin(self) -> None:
        self._wait(self._process.close_stdin())

    def kill(self) -> None:
        self._wait(self._process.kill())

    def wait(self) -> int:
        return self._wait(self._process.wait())


class SyncSandbox(_Blocking):
    """See `Sandbox`."""

    def __init__(self, sandbox: "Sandbox", loop: asyncio.AbstractEventLoop) -> None:
        self._sandbox = sandbox
        self._loop = loop

    def run(self, *argv: str, **options: Any) -> CommandResult:
        return self._wait(self._sandbox.run(*argv, **options))

    def shell(self, script: str, **options: Any) -> CommandResult:
        return self._wait(self._sandbox.shell(script, **options))

    def spawn(self, *argv: str, **options: Any) -> SyncProcess:
        return SyncProcess(self._wait(self._sandbox.spawn(*argv, **options)), self._loop)

    def read_bytes(self, path: str) -> bytes:
        return self._wait(self._sandbox.read_bytes(path))

    def read_text(self, path: str) -> str:
        return self._wait(self._sandbox.read_text(path))

    def write(self, path: str, data: str | bytes, *, executable: bool = False, append: bool = False) -> None:
        self._wait(self._sandbox.write(path, data, executable=executable, append=append))

    def upload(self, local: str | os.PathLike[str], to: str = ".") -> None:
        self._wait(self._sandbox.upload(local, to))
