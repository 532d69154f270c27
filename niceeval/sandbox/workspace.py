"""Everything that the runner does with a sandbox, written once for all providers."""

import asyncio
import io
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import join

from niceeval.model import FileChange
from niceeval.sandbox.diff import Changes
from niceeval.sandbox.errors import CommandFailed, CommandTimeout, SandboxError
from niceeval.sandbox.files import Collector, Files, pieces
from niceeval.sandbox.ignores import Ignores
from niceeval.sandbox.interface import Sandbox
from niceeval.sandbox.process import Command, Processes
from niceeval.sandbox.trees import LocalTree, ShellTree
from niceeval.sandbox.waiting import finish

MAX_OUTPUT = 64 * 2**20
MAX_READ = 256 * 2**20
DIFF_SECONDS = 300

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class CommandResult:
    """How a command ended. `exit_code` is 128+n after signal n."""

    exit_code: int
    stdout: str
    stderr: str


def describe_exit(command: str, result: CommandResult) -> str:
    """Says how a command ended, with the end of its output."""
    last = "\n".join(filter(None, (text.strip()[-500:] for text in (result.stdout, result.stderr))))
    return f"`{command[:200]}` exited with {result.exit_code}" + (f":\n{last}" if last else ".")


def _bytes(content: str | bytes) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else bytes(memoryview(content))


class Workspace:
    """A sandbox in use. Relative paths start at `workdir`. `open_workspace` makes one."""

    def __init__(self, id: str, sandbox: Sandbox, ignores: Ignores) -> None:
        self.id, self.workdir, self.home = id, sandbox.workdir, sandbox.home
        self.processes = Processes(sandbox)
        self.files = Files(sandbox, self.processes)
        self._sandbox = sandbox
        local = sandbox.local_workdir
        tree = LocalTree(local, ignores) if local else ShellTree(self.workdir, self.home, self.files, ignores)
        self._changes = Changes(tree, ignores)
        self._lock = asyncio.Lock()
        self._services: dict[tuple[str, str | None], Workspace] = {}
        self._turns = 0
        self._in_turn = False
        self._loans: list[tuple[str, bytes]] = []
        self._placed: dict[str, tuple[bytes, str]] = {}

    async def run(
        self,
        *argv: StrPath,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        input: str | bytes | None = None,
        timeout: float | None = None,
        as_root: bool = False,
        check: bool = False,
    ) -> CommandResult:
        """Runs a program with no shell.

        Args:
            *argv: The program and its arguments.
            cwd: The folder to run in. By default, the workdir.
            env: Variables to add to the sandbox's own.
            input: What the program reads from stdin.
            timeout: Seconds until the program and its children are ended. By default there is no limit.
            as_root: Whether to run as root, where the sandbox has one.
            check: Whether an exit code other than 0 raises `CommandFailed`.

        Raises:
            FileNotFoundError: The program or `cwd` is not there.
            CommandTimeout: The time ran out.
            OutputTooLarge: It wrote over 64 MiB to stdout or to stderr.
        """
        words = [os.fspath(word) for word in argv]
        name = join(words)[:200]
        advice = f"`{name}` was ended: it wrote over {MAX_OUTPUT >> 20} MiB. Send its output to a file."
        stdout, stderr = Collector(MAX_OUTPUT, advice), Collector(MAX_OUTPUT, advice)
        command = Command(words, os.fspath(cwd or "."), env or {}, as_root, open_stdin=input is not None)
        try:
            async with asyncio.timeout(timeout):
                code = await self.processes.run(
                    command, stdout, stderr, pieces(io.BytesIO(_bytes(input or b"")))
                )
        except TimeoutError:
            last = (stdout.value()[-500:] + stderr.value()[-500:]).decode(errors="replace").strip()
            output = f" Its last output:\n{last}" if last else ""
            raise CommandTimeout(f"`{name}` was ended at its timeout of {timeout:g} s.{output}") from None
        result = CommandResult(code, *(each.value().decode(errors="replace") for each in (stdout, stderr)))
        if check and code:
            raise CommandFailed(describe_exit(name, result))
        return result

    async def shell(
        self,
        script: str,
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        input: str | bytes | None = None,
        timeout: float | None = None,
        as_root: bool = False,
        check: bool = False,
    ) -> CommandResult:
        """Runs a script with `sh -c`. The other arguments are those of `run`."""
        return await self.run(
            "sh", "-c", script, cwd=cwd, env=env, input=input, timeout=timeout, as_root=as_root, check=check
        )

    async def read_bytes(self, path: StrPath, *, as_root: bool = False) -> bytes:
        """Reads a file. Raises `FileNotFoundError` if it is missing, and `OutputTooLarge` over 256 MiB."""
        data = Collector(MAX_READ, f"cannot read {path}: it is over {MAX_READ >> 20} MiB. Download it.")
        await self.files.read(os.fspath(path), data, as_root=as_root)
        return data.value()

    async def exists(self, path: StrPath, *, as_root: bool = False) -> bool:
        """Whether there is a file, folder or symlink at the path. A broken symlink counts."""
        return await self.files.exists(os.fspath(path), as_root=as_root)

    async def write_files(self, files: Mapping[str, str | bytes], *, as_root: bool = False) -> None:
        """Writes each content to its path, making any missing folders. Text is written as UTF-8."""
        if contents := {os.fspath(path): _bytes(content) for path, content in files.items()}:
            await self.files.write_many(contents, f"write {', '.join(contents)[:200]}", as_root=as_root)

    async def upload(self, local: Path, to: StrPath = ".", *, as_root: bool = False) -> None:
        """Copies a local file or folder into the sandbox.

        Args:
            local: The file or folder on the runner's machine.
            to: For a folder, where its content goes. For a file, its new path, or the folder to put it in if
                this is "." or ends in "/".
            as_root: Whether root writes and owns the files, where the sandbox has one.
        """
        await self.files.upload(local, os.fspath(to), as_root=as_root)

    async def download(self, path: StrPath, local: Path, *, as_root: bool = False) -> None:
        """Copies the file or folder at `path` to `local`. Symlinks inside a folder are left out."""
        await self.files.download(os.fspath(path), local, as_root=as_root)

    async def remove(self, path: StrPath) -> None:
        """Removes a file or a whole folder, if it is there."""
        await self.files.remove(os.fspath(path))

    def forward(self, port: int) -> AbstractAsyncContextManager[str]:
        """Gives the `host:port` at which the sandbox reaches the runner's `127.0.0.1:port`."""
        return self._sandbox.forward(port)

    async def service(self, name: str, user: str | None = None) -> "Workspace":
        """A service of `docker(compose=)`, to run commands and move files in. It has no diff.

        Args:
            name: The service's name. The agent's own is "main" unless `docker(service=)` names another.
            user: The user to work as, in place of the service's own.

        Raises:
            SandboxError: There is no such service.
        """
        if (name, user) not in self._services:
            found = await self._sandbox.service(name, user)
            if (name, user) not in self._services:
                own = found is self._sandbox
                self._services[name, user] = self if own else self._beside(found)
        return self._services[name, user]

    def _beside(self, service: Sandbox) -> "Workspace":
        return Workspace(self.id, service, Ignores(()))

    async def save(self, name: str) -> None:
        """Stores the sandbox's files as a snapshot, where its provider has `snapshots()`. Do it last."""
        await self._sandbox.save(name)

    def keep(self) -> str:
        """Keeps the sandbox after its block ends. Returns text on how to enter it and how to remove it."""
        return self._sandbox.keep()

    @property
    def diff(self) -> list[FileChange]:
        """The files that changed during the turns that have ended, in order of path."""
        return self._changes.diff

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Marks an `async with` block as a turn of the agent, whose changes go in `diff`.

        Turns may overlap.
        """
        self._turns += 1
        try:
            await self._settle()
            yield
        except BaseException:
            self._turns -= 1
            with suppress(SandboxError):  # what ended the turn is the error to report
                await self._settle()
            raise
        self._turns -= 1
        await self._settle()

    @asynccontextmanager
    async def lend(self, path: str, data: str | bytes) -> AsyncIterator[None]:
        """Makes a file hold `data` during an `async with` block, but hides it while a turn runs."""
        loan = (path, _bytes(data))
        self._loans.append(loan)
        try:
            await self._settle()
            yield
        except BaseException:
            self._loans.remove(loan)
            with suppress(SandboxError):
                await self._settle()
            raise
        self._loans.remove(loan)
        await self._settle()

    async def _settle(self) -> None:
        """Brings the diff and the lent files in line with the blocks that are now open."""

        async def settle() -> None:
            async with self._lock:
                if self._in_turn:
                    await self._changes.after_turn()
                active = self._turns > 0
                self._in_turn &= active
                await self._place({} if active else dict(self._loans))
                if active and not self._in_turn:
                    await self._changes.before_turn()
                    self._in_turn = True

        await finish(settle(), "taking the diff", DIFF_SECONDS)

    async def _place(self, wanted: dict[str, bytes]) -> None:
        for path in [path for path in reversed(self._placed) if path not in wanted]:
            await self.files.remove(path, and_empty_up_to=self._placed.pop(path)[1])
        for path, data in wanted.items():
            placed, made = self._placed.get(path, (None, ""))
            if placed != data:
                made_now = await self.files.write(path, data)
                self._placed[path] = (data, made or made_now)

    def close(self) -> None:
        """Frees the runner's pipes and its record of files. `open_workspace` calls it for you."""
        for service in set(self._services.values()) - {self}:
            service.close()
        self.processes.close()
        self._changes.close()
