"""The attempt's sandbox, which the runner hosts."""

import asyncio
import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, TypedDict, Unpack

from ._process import Blocking, Call, Calls, CommandResult, Process, SyncProcess
from ._proto import PIECE, pb
from ._values import repair, to_bytes


class CommandOptions(TypedDict, total=False):
    cwd: str | None
    env: Mapping[str, str] | None
    as_root: bool


class Sandbox:
    """Relative paths start at `workdir`. A plain `def` uses `sync`, which has the same methods."""

    def __init__(self, info: pb.SandboxInfo, calls: Calls, turn: Callable[[], int]) -> None:
        self.id = info.id
        self.workdir = info.workdir
        self.home = info.home
        self._calls = calls
        self._turn = turn

    @property
    def sync(self) -> "SyncSandbox":
        return SyncSandbox(self, self._calls.loop)

    async def run(
        self,
        *argv: str,
        input: str | bytes | None = None,
        timeout: float | None = None,
        **options: Unpack[CommandOptions],
    ) -> CommandResult:
        """Runs a program to its end, with no shell. After `timeout` it is killed, with a TimeoutError."""
        call = self._exec(argv, input is not None, self._turn(), None, **options)
        process = Process(call)
        try:
            if input is not None:
                await process.write(input)
                await process.close_stdin()
            async with asyncio.timeout(timeout):
                exit_code = await process.wait()
        except TimeoutError:
            raise TimeoutError(f"{argv[0]} did not end within {timeout} s, and was killed") from None
        finally:
            await process.kill()
        return CommandResult(exit_code, call.take().decode(errors="replace"), process.stderr)

    async def shell(
        self,
        script: str,
        *,
        input: str | bytes | None = None,
        timeout: float | None = None,
        **options: Unpack[CommandOptions],
    ) -> CommandResult:
        """As `run`, for a script that `sh` reads."""
        return await self.run("sh", "-c", script, input=input, timeout=timeout, **options)

    async def spawn(
        self, *argv: str, stdin: bool = True, outlive: bool = False, **options: Unpack[CommandOptions]
    ) -> Process:
        """Starts a program, which may run until the attempt ends.

        Its input is open unless `stdin` is false. Cancelling this turn ends it, unless it is to `outlive`.
        """
        return Process(self._exec(argv, stdin, 0 if outlive else self._turn(), PIECE, **options))

    async def read_bytes(self, path: str) -> bytes:
        """A missing file is a SandboxError whose code is `not_found`."""
        call = self._calls.open(pb.SandboxCall(read_file=pb.ReadFile(_text(path))))
        await call.until()
        return call.take()

    async def read_text(self, path: str) -> str:
        return (await self.read_bytes(path)).decode(errors="replace")

    async def write(
        self, path: str, data: str | bytes, *, executable: bool = False, append: bool = False
    ) -> None:
        """Writes a file, and makes the folders above it."""
        data = to_bytes(data)
        for start in range(0, len(data) or 1, PIECE):
            piece = pb.WriteFile(_text(path), data[start : start + PIECE], append or start > 0, executable)
            await self._calls.open(pb.SandboxCall(write_file=piece)).until()

    async def upload(self, local: str | os.PathLike[str], to: str = ".") -> None:
        """Copies a folder's files into `to`; or a file to `to`, or into it if that is `.` or ends in `/`."""
        source = Path(local)
        if not source.is_dir():
            into = to == "." or to.endswith("/")
            await self._upload_file(source, PurePosixPath(to, source.name if into else ""))
            return
        for folder, _, names in os.walk(source, onerror=_raise, followlinks=True):
            for file in (Path(folder, name) for name in sorted(names)):
                await self._upload_file(file, PurePosixPath(to, *file.relative_to(source).parts))

    async def _upload_file(self, source: Path, to: PurePosixPath) -> None:
        mode = source.stat().st_mode
        if not stat.S_ISREG(mode):
            raise ValueError(f"cannot upload {source}: it is not a regular file")
        executable = bool(mode & stat.S_IXUSR)
        with source.open("rb") as file:
            await self.write(str(to), file.read(PIECE), executable=executable)
            while piece := file.read(PIECE):
                await self.write(str(to), piece, executable=executable, append=True)

    def _exec(
        self,
        argv: tuple[str, ...],
        stdin: bool,
        turn: int,
        stderr_tail: int | None,
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        as_root: bool = False,
    ) -> Call:
        if not argv:
            raise TypeError("name a program to run, as in run('ls', '-l')")
        variables = {repair(name): _text(value) for name, value in (env or {}).items()}
        command = pb.Exec([_text(word) for word in argv], _text(cwd or ""), variables, as_root, stdin, turn)
        return self._calls.open(pb.SandboxCall(exec=command), stderr_tail)


class SyncSandbox(Blocking):
    """See `Sandbox`."""

    def __init__(self, sandbox: Sandbox, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self._sandbox = sandbox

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


def _text(word: str | os.PathLike[str]) -> str:
    return repair(os.fspath(word))


def _raise(error: OSError) -> None:
    raise error
