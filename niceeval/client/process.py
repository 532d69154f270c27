"""An adapter's process, from its start until nothing of it is left."""

from __future__ import annotations

import asyncio
import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from asyncio.subprocess import DEVNULL, PIPE, STDOUT
from collections.abc import Callable

from niceeval.client.channels import Target
from niceeval.model import Launch
from niceeval.model.text import shorten

MAX_LOG = 1 << 20
_MAX_SOCKET_PATH = 100

# Outlives a runner that is killed: gives the adapter ten seconds to notice its closed stdin, then ends it.
_WATCHDOG = """
if read pid; then
  read _
  n=0
  while [ $n -lt 100 ] && kill -0 "$pid" 2>/dev/null; do sleep 0.1; n=$((n + 1)); done
  kill -9 "-$pid" 2>/dev/null
fi
rm -rf "$1"
"""


class Output:
    """The end of what an adapter printed, over all its starts."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._dropped = False
        self.listener: Callable[[bytes], None] = lambda data: None

    def clear(self) -> None:
        self._data.clear()
        self._dropped = False

    def add(self, data: bytes) -> None:
        self.listener(data)
        self._data += data
        if len(self._data) > 2 * MAX_LOG:
            del self._data[:-MAX_LOG]
            self._dropped = True

    def text(self) -> str:
        text = self._data.decode(errors="replace")
        # The first line was cut, maybe through a secret that could then not be masked.
        return "[earlier output was dropped]\n" + text[4096:] if self._dropped else text


class AdapterProcess(asyncio.SubprocessProtocol):
    """A launched adapter. It has a process group of its own.

    So Ctrl-C reaches only the runner, and stopping the adapter also stops its children.
    """

    def __init__(self, launch: Launch, log: Output) -> None:
        self._launch = launch
        self._logs = (log, Output())
        self._folder = _folder_name()
        self._transport: asyncio.SubprocessTransport | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._drained = asyncio.Event()
        self.exited = asyncio.Event()
        self.socket = f"{self._folder}/adapter.sock"
        self.target = Target(f"unix:{self.socket}", secrets.token_urlsafe(24))

    async def start(self) -> None:
        """Raises OSError if the program cannot be run."""
        # The watchdog comes before the folder and goes after it, since the runner may die at any line.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "niceeval-watchdog", self._folder],
            bufsize=0,
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            start_new_session=True,
        )
        os.mkdir(self._folder, 0o700)
        given = {name: value for name, value in os.environ.items() if not name.startswith("NICEEVAL_TLS_")}
        ours = {"NICEEVAL_LISTEN": self.target.address, "NICEEVAL_TOKEN": self.target.token or ""}
        self._transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            *self._launch.argv,
            cwd=self._launch.cwd,
            env={
                "PYTHONUNBUFFERED": "1",
                **given,
                **dict(self._launch.env),
                **ours,
                "NICEEVAL_LAUNCHED": "1",
            },
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            start_new_session=True,
        )
        assert self._watchdog.stdin
        self._watchdog.stdin.write(b"%d\n" % self._transport.get_pid())

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        for log in self._logs:
            log.add(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._drained.set()

    def process_exited(self) -> None:
        self.exited.set()

    async def ends_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.exited.wait(), seconds)
            # Its last words may still be in the pipe, which a child may also hold open.
            await asyncio.wait_for(self._drained.wait(), 0.2)
        return self.exited.is_set()

    @property
    def returncode(self) -> int | None:
        return self._transport.get_returncode() if self._transport else None

    def close_stdin(self) -> None:
        if self._transport and (stdin := self._transport.get_pipe_transport(0)):
            stdin.close()

    def terminate(self) -> None:
        """SIGTERM to the process alone, as a supervisor sends it."""
        if self._transport:
            with contextlib.suppress(ProcessLookupError):
                self._transport.terminate()

    def exit_reason(self) -> str:
        code = self.returncode
        if code is not None and code < 0:
            return f"was ended by signal {-code} ({signal.strsignal(-code)})"
        return f"exited with code {code}"

    def last_output(self) -> str:
        lines = self._logs[1].text().strip().splitlines()[-15:]
        quoted = "".join(f"\n  | {shorten(line, 300)}" for line in lines)
        return f" Its last output:{quoted}" if lines else " It printed nothing."

    async def stop(self) -> None:
        """Stops the process: by closing its stdin, then by SIGTERM, then by SIGKILL."""
        try:
            if self._transport is not None:
                self.close_stdin()
                if not await self.ends_within(2):
                    self._signal(signal.SIGTERM)
                    await self.ends_within(3)
                self._signal(signal.SIGKILL)
                await self.ends_within(5)
        finally:
            self.kill()

    def kill(self) -> None:
        if self._transport is not None:
            self._signal(signal.SIGKILL)
            self._transport.close()
            self._transport = None
        shutil.rmtree(self._folder, ignore_errors=True)
        if self._watchdog is not None:
            self._watchdog.kill()
            self._watchdog.communicate()
            self._watchdog = None

    def _signal(self, number: int) -> None:
        if self._transport is not None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._transport.get_pid(), number)


def _folder_name() -> str:
    """A socket's whole path must be short, which one under TMPDIR need not be."""
    name = f"niceeval-{secrets.token_urlsafe(6)}"
    folder = os.path.join(tempfile.gettempdir(), name)
    return folder if len(os.fsencode(f"{folder}/adapter.sock")) <= _MAX_SOCKET_PATH else f"/tmp/{name}"
