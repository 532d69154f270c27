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

_NETWORKS: dict[int, str] = {pb.SandboxNetwork.UNSPECIFIED: "open", pb.SandboxNetwork.NONE: "none"}


class CommandOptions(TypedDict, total=False):
    """The options that `run`, `shell` and `spawn` share."""

    cwd: str | None
    env: Mapping[str, str] | None
    as_root: bool


class Sandbox:
    """The attempt's sandbox, as `ctx.sandbox`. It has an `id`, a `workdir`, a `home` and a `network`.

    `network` is "open", "none", or "model" when a model is reached only through `ctx.gateway`.
    Relative paths start at `workdir`. A call that the sandbox cannot carry out raises `SandboxError`.
    """

    def __init__(self, info: pb.SandboxInfo, calls: Calls, turn: Callable[[], int]) -> None:
        self.id = info.id
        self.workdir = info.workdir
        self.home = info.home
        self.network = _NETWORKS.get(info.network, "model")
        self._calls = calls
        self._turn = turn

    @property
    def sync(self) -> "SyncSandbox":
        """The same sandbox with blocking methods, for a plain `def`."""
        return SyncSandbox(self, self._calls.loop)

    async def run(
        self,
        *argv: str,
        input: str | bytes | None = None,
        timeout: float | None = None,
        **options: Unpack[CommandOptions],
    ) -> CommandResult:
        """Runs a program without a shell, and waits for it. A non-zero exit code does not raise.

        Args:
            *argv: The program and its arguments.
            input: Text or bytes for its standard input.
            timeout: The limit in seconds. By default there is none.
            **options: `cwd`, its folder; `env`, more variables; `as_root`, to run it as root.

        Raises:
            TimeoutError: It passed `timeout`, and was killed.
            SandboxError: The program was not found, or it printed over 256 MiB.
        """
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
        """Runs `script` with `sh -c`. The other arguments and the errors are those of `run`."""
        return await self.run("sh", "-c", script, input=input, timeout=timeout, **options)

    async def spawn(
        self, *argv: str, stdin: bool = True, outlive: bool = False, **options: Unpack[CommandOptions]
    ) -> Process:
        """Starts a program without waiting for it. It may run until the attempt ends.

        Args:
            *argv: The program and its arguments.
            stdin: Keep its standard input open, for `Process.write`.
            outlive: Keep it running if the turn that started it is cancelled.
            **options: `cwd`, `env` and `as_root`, as for `run`.
        """
        return Process(self._exec(argv, stdin, 0 if outlive else self._turn(), PIECE, **options))

    async def read_bytes(self, path: str) -> bytes:
        """Reads the file at `path`. A missing file raises `SandboxError` with the code `not_found`."""
        call = self._calls.open(pb.SandboxCall(read_file=pb.ReadFile(_text(path))))
        await call.until()
        return call.take()

    async def read_text(self, path: str) -> str:
        """Reads the file at `path` as UTF-8, and replaces invalid bytes. It raises as `read_bytes` does."""
        return (await self.read_bytes(path)).decode(errors="replace")

    async def write(
        self, path: str, data: str | bytes, *, executable: bool = False, append: bool = False
    ) -> None:
        """Writes a file, and creates any missing folders above it.

        Args:
            path: Where to write.
            data: Bytes, or text to save as UTF-8.
            executable: Make the file executable.
            append: Add to the file instead of replacing it.
        """
        data = to_bytes(data)
        for start in range(0, len(data) or 1, PIECE):
            piece = pb.WriteFile(_text(path), data[start : start + PIECE], append or start > 0, executable)
            await self._calls.open(pb.SandboxCall(write_file=piece)).until()

    async def upload(self, local: str | os.PathLike[str], to: str = ".") -> None:
        """Copies a file or folder from the adapter's machine into the sandbox. Links are followed.

        Args:
            local: The file or folder to copy.
            to: For a folder, where its contents go. For a file, its new path, or its folder if `to` is `.` or
                ends in `/`.

        Raises:
            ValueError: A file is not a regular one, such as a pipe.
        """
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
    """A `Sandbox` with blocking methods, for a plain `def`. Get it from `ctx.sandbox.sync`."""

    def __init__(self, sandbox: Sandbox, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self._sandbox = sandbox

    def run(self, *argv: str, **options: Any) -> CommandResult:
        """Runs a program and waits for it. See `Sandbox.run`."""
        return self._wait(self._sandbox.run(*argv, **options))

    def shell(self, script: str, **options: Any) -> CommandResult:
        """Runs a script with `sh -c`. See `Sandbox.shell`."""
        return self._wait(self._sandbox.shell(script, **options))

    def spawn(self, *argv: str, **options: Any) -> SyncProcess:
        """Starts a program without waiting for it. See `Sandbox.spawn`."""
        return SyncProcess(self._wait(self._sandbox.spawn(*argv, **options)), self._loop)

    def read_bytes(self, path: str) -> bytes:
        """Reads a file. See `Sandbox.read_bytes`."""
        return self._wait(self._sandbox.read_bytes(path))

    def read_text(self, path: str) -> str:
        """Reads a file as UTF-8. See `Sandbox.read_text`."""
        return self._wait(self._sandbox.read_text(path))

    def write(self, path: str, data: str | bytes, *, executable: bool = False, append: bool = False) -> None:
        """Writes a file. See `Sandbox.write`."""
        self._wait(self._sandbox.write(path, data, executable=executable, append=append))

    def upload(self, local: str | os.PathLike[str], to: str = ".") -> None:
        """Copies a local file or folder into the sandbox. See `Sandbox.upload`."""
        self._wait(self._sandbox.upload(local, to))


def _text(word: str | os.PathLike[str]) -> str:
    return repair(os.fspath(word))


def _raise(error: OSError) -> None:
    raise error
