"""Processes in a sandbox, each run by a shell that tells us when it starts and how it ends.

The shell writes a secret ending to both outputs when the command exits. So a call returns
then, with all of the command's output, even if a server that it started holds the pipes.
"""

import asyncio
import posixpath
import re
import secrets
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from shlex import join, quote

from niceeval.sandbox.errors import NotFound, SandboxError
from niceeval.sandbox.interface import Sandbox, Shell
from niceeval.sandbox.reap import reap_script
from niceeval.sandbox.waiting import finish

Sink = Callable[[bytes], Awaitable[None]]

PIECE = 256 * 1024

# The trap lets the shell report on a command that signals its whole group. Its own stderr is
# hidden, or it would add "Killed" to the command's.
_WRAPPER = """{{ trap : HUP INT QUIT TERM; exec 8<&0 9>&2 2>/dev/null
{relay}( cd -- {cwd} || {{ echo folder; exit; }}
export {variables}
{check} || {{ echo program; exit; }}
exec 2>&9 8<&- 9>&- {stdin}
echo "$$"
{script}
)
code=$?; printf '\\377{ending}%03d' $code; printf '\\377{ending}%03d' $code >&9; exit; }}
"""
# A program may open /dev/stdin, which works only on a plain pipe.
_RELAY = "{ cat <&8 9>&- & } | "


@dataclass(frozen=True)
class Command:
    """What to run: a program with its arguments, or a shell script of our own."""

    run: Sequence[str] | str
    cwd: str = "."
    env: Mapping[str, str] = field(default_factory=dict)
    as_root: bool = False
    open_stdin: bool = False


async def discard(data: bytes) -> None:
    """A sink for output that nobody wants."""


async def copy_until(reader: asyncio.StreamReader, ending: bytes, sink: Sink) -> int | None:
    """Copies up to `ending` and gives the three-digit code after it, or None if it never comes."""
    held = b""
    while piece := await reader.read(PIECE):
        data, found, rest = (held + piece).partition(ending)
        held = b""
        start = data.rfind(ending[:1], -len(ending))
        if not found and start >= 0 and ending.startswith(data[start:]):
            data, held = data[:start], data[start:]
        if data:
            await sink(data)
        if found:
            with suppress(asyncio.IncompleteReadError):
                return int(rest[:3] + await reader.readexactly(max(0, 3 - len(rest))))
    if held:
        await sink(held)
    return None


class Process:
    """A started command. Its owner awaits `wait`, then or on any failure calls `release`."""

    def __init__(self, shell: Shell, command: Command) -> None:
        self.command = command
        self.mark = f"NICEEVAL_COMMAND={secrets.token_hex(8)}"
        self.shell_pid: int | None = None
        self.shell = shell
        self._ending = secrets.token_hex(16)

    async def begin(self, workdir: str) -> None:
        command = self.command
        cwd = posixpath.join(workdir, command.cwd)
        await self.write(self._wrapped(cwd))
        match (await self.shell.stdout.readline()).strip():
            case b"folder":
                raise NotFound(f"cannot run a command in {cwd}: the sandbox has no such folder.")
            case b"program":
                raise NotFound(
                    f"the sandbox has no program {command.run[0]!r}. Install it, or mend the name."
                )
            case pid if pid.isdigit():
                self.shell_pid = int(pid)
            case other:
                cause = (other or await self.shell.stderr.read(2000)).decode(errors="replace").strip()
                raise SandboxError(f"the sandbox could not start sh: {cause or 'it has stopped'}")

    def _wrapped(self, cwd: str) -> bytes:
        run, env = self.command.run, self.command.env
        if not run:
            raise SandboxError("the command is empty. Name a program to run.")
        for name in env:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise SandboxError(f"{name!r} cannot name a variable. Use letters, digits and _.")
        if isinstance(run, str):
            script, check = run, "true"
        else:
            script = f"exec {join(run)}"
            check = f"[ -e {quote(run[0])} ]" if "/" in run[0] else f"command -v -- {quote(run[0])} >&2"
        text = _WRAPPER.format(
            cwd=quote(cwd),
            variables=join([*(f"{name}={value}" for name, value in env.items()), self.mark]),
            check=check,
            relay=_RELAY if self.command.open_stdin and not isinstance(run, str) else "",
            stdin="" if self.command.open_stdin else "</dev/null",
            script=script,
            ending=self._ending,
        )
        if re.search("[\0\ud800-\udc7f\udd00-\udfff]", text):
            raise SandboxError("a command, path or variable holds a NUL or a lone surrogate. Remove it.")
        return text.encode(errors="surrogateescape")

    async def write(self, data: bytes) -> None:
        """Writes to stdin, once the process has room. Input for one that no longer reads is dropped."""
        if not self.shell.stdin.is_closing():
            with suppress(ConnectionError):
                self.shell.stdin.write(data)
                await self.shell.stdin.drain()

    def close_stdin(self) -> None:
        self.shell.stdin.close()

    async def wait(self, stdout: Sink, stderr: Sink) -> int:
        """Passes on the output as it comes, and gives the exit code: 128+n for signal n."""
        ending = b"\xff" + self._ending.encode()
        copies = [
            asyncio.create_task(copy_until(self.shell.stdout, ending, stdout)),
            asyncio.create_task(copy_until(self.shell.stderr, ending, stderr)),
        ]
        try:
            code, _ = await asyncio.gather(*copies)
        finally:
            for copy in copies:
                copy.cancel()
        if code is None:
            raise SandboxError("a command gave no exit code: the sandbox stopped, or its shell was killed.")
        self.shell_pid = None
        return code


class Processes:
    """Starts and ends the processes of one sandbox."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.env: Mapping[str, str] = {}
        """Variables for every command, below its own."""
        self._sandbox = sandbox
        self._shells: set[Shell] = set()
        self._drains: set[asyncio.Task[None]] = set()

    async def start(self, command: Command) -> Process:
        """Starts a command. Raises `NotFound` if the program or the folder is missing."""
        process: Process | None = None

        async def begin() -> Process:
            nonlocal process
            shell = await self._sandbox.open_shell(as_root=command.as_root)
            self._shells.add(shell)
            process = Process(shell, replace(command, env={**self.env, **command.env}))
            await process.begin(self._sandbox.workdir)
            return process

        try:
            return await finish(begin(), "starting a command")
        except BaseException:
            if process:
                await self.release(process)
            raise

    async def kill(self, processes: Iterable[Process]) -> None:
        """Ends these and their children, which may have outlived them."""
        targets = list(processes)

        async def reap(as_root: bool) -> None:
            # Only its own user may read a process's environment.
            if group := [each for each in targets if each.command.as_root == as_root]:
                parents = [each.shell_pid for each in group if each.shell_pid]
                script = reap_script((each.mark for each in group), parents)
                reaper = await self.start(Command(script, cwd="/", as_root=as_root))
                try:
                    await reaper.wait(discard, discard)
                finally:
                    self._drain(reaper)

        await finish(asyncio.gather(reap(False), reap(True)), "ending a command")

    async def release(self, process: Process) -> None:
        """Ends a process that is still running, and stops listening to it."""
        try:
            if process.shell_pid:
                with suppress(SandboxError):  # whatever stopped the owner is the error to report
                    await self.kill([process])
        finally:
            process.shell_pid = None
            self._drain(process)

    def _drain(self, process: Process) -> None:
        """Discards a process's remaining output, or a server that it left behind would block or die."""

        async def empty(reader: asyncio.StreamReader) -> None:
            while await reader.read(PIECE):
                pass

        async def drain(shell: Shell) -> None:
            await asyncio.gather(empty(shell.stdout), empty(shell.stderr), return_exceptions=True)
            self._shells.discard(shell)
            shell.close()

        process.close_stdin()
        task = asyncio.create_task(drain(process.shell))
        self._drains.add(task)
        task.add_done_callback(self._drains.discard)

    def close(self) -> None:
        for task in self._drains:
            task.cancel()
        while self._shells:
            shell = self._shells.pop()
            shell.stdin.close()
            shell.close()

    async def run(self, command: Command, stdout: Sink, stderr: Sink, input: Iterable[bytes] = ()) -> int:
        """Runs a command to its end. If this is cancelled or a sink raises, its tree is ended first."""
        process = await self.start(command)

        async def feed() -> None:
            try:
                for piece in input:
                    await process.write(piece)
            finally:
                process.close_stdin()

        feeder = asyncio.create_task(feed())
        try:
            code = await process.wait(stdout, stderr)
            if feeder.done():
                feeder.result()
            return code
        finally:
            feeder.cancel()
            await self.release(process)
