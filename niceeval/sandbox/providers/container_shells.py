"""Starts shells in a container.

`docker exec` takes about a tenth of a second. On a local engine, one exec therefore stays open and starts
each further shell on named pipes, in a folder that the container can neither list nor change.
"""

import asyncio
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from docker import APIClient

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.interface import SandboxRequest, Shell
from niceeval.sandbox.providers.engine import Attachment, call
from niceeval.sandbox.providers.local import shell_over

PIPES_INSIDE = "/dev/niceeval"
ROOT = "0"
_LOCAL_SOCKET = "http+docker://localhost"

# The engine closes an exec's pipes when it exits. The two `cat`s keep them open for a server left behind.
_SHELL = "{ $(command -v setsid) sh 2>&1 >&3 3>&- | cat >&2; } 3>&1 | cat"

# The second `setsid` has to fork, which stands in for `&`: that would leave SIGINT ignored.
# It waits for a line before it prints: the `docker` package loses output that comes with the HTTP headers.
_SERVE = f"""exec 2>/dev/null; at={PIPES_INSIDE}; read -r go
command -v setsid >/dev/null && [ -p "$at/$1.1" ] && echo 1<>"$at/$1.1"
echo "$(id -u):$(id -g)"
while read -r n; do setsid setsid sh <"$at/$n.0" >"$at/$n.1" 2>"$at/$n.2"; echo "$n"; done
"""


def pipes_folder(request: SandboxRequest) -> Path:
    """The host folder that holds a sandbox's pipes, until the sandbox is removed."""
    return request.shared.parent / "pipes" / request.id


def make_pipes_folder(api: APIClient, request: SandboxRequest) -> Path | None:
    """Makes the folder to mount at `PIPES_INSIDE`. None where pipes cannot lead into a container."""
    if sys.platform != "linux" or api.base_url != _LOCAL_SOCKET:
        return None
    folder = pipes_folder(request)
    try:
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir()
        folder.chmod(0o711)
    except OSError:
        return None
    return folder


@dataclass
class _Server:
    """An open exec that starts shells as one user."""

    control: Shell
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def start_shell(self, name: str) -> bool:
        async with self.lock:
            self.control.stdin.write(line := f"{name}\n".encode())
            while answer := await self.control.stdout.readline():
                if answer == line:
                    return True
        return False


class ContainerShells:
    """The shells of one container. With no folder for `pipes`, each is an exec."""

    def __init__(self, api: APIClient, container: str, pipes: Path | None) -> None:
        self._api, self._container, self._pipes = api, container, pipes
        self._servers: dict[str, _Server] = {}
        self._lock = asyncio.Lock()

    async def open(self, user: str) -> Shell:
        """Starts `sh` as a user, or with "" as the container's own."""
        if server := await self._server(user):
            if shell := await self._open_on_pipes(server):
                return shell
            # Something in the container has killed it. The next shell starts another.
            self._servers = {name: each for name, each in self._servers.items() if each is not server}
            server.control.close()
        return await self._exec(user, ["sh", "-c", _SHELL])

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].control.close()

    async def _exec(self, user: str, argv: list[str]) -> Shell:
        def attach() -> Attachment:
            made = self._api.exec_create(self._container, argv, stdin=True, user=user, workdir="/")
            return Attachment(self._api.exec_start(made["Id"], socket=True))

        return await (await call("start a command in the container", attach)).shell()

    async def _server(self, user: str) -> _Server | None:
        async with self._lock:
            if self._pipes and user not in self._servers:
                try:
                    await self._start_server(user)
                except OSError:
                    self._pipes = None
            return self._servers.get(user)

    async def _start_server(self, user: str) -> None:
        """Raises OSError if a byte does not come through a pipe, as with an engine in a virtual machine."""
        with self._named_pipes() as (name, (_, probe, _)), ExitStack() as undo:
            control = await self._exec(user, ["sh", "-c", _SERVE, "sh", name])
            undo.callback(control.close)
            control.stdin.write(b"\n")
            ids = await control.stdout.readline()
            if not os.read(probe, 1):
                raise OSError
            undo.pop_all()
        self._servers[user] = _Server(control)
        if ids == b"0:0\n":
            self._servers.setdefault(ROOT, self._servers[user])

    async def _open_on_pipes(self, server: _Server) -> Shell | None:
        try:
            with self._named_pipes() as (name, ends):
                if not await server.start_shell(name):
                    return None
                stdin, stdout, stderr = map(os.dup, ends)
        except OSError as error:
            raise SandboxError(f"cannot start a command in the container: {error}") from None
        return await shell_over(stdin, stdout, stderr)

    @contextmanager
    def _named_pipes(self) -> Iterator[tuple[str, list[int]]]:
        """Our ends of three pipes. Any user may open them, but only by a name that is told to one."""
        if self._pipes is None:
            raise OSError("its pipes have stopped working")
        name, ends = secrets.token_hex(16), []
        with ExitStack() as stack:
            for stream in range(3):
                os.mkfifo(path := self._pipes / f"{name}.{stream}")
                stack.callback(path.unlink, missing_ok=True)
                path.chmod(0o666)
                ends.append(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
                stack.callback(os.close, ends[-1])
            # Our reading end of stdin is only there so that opening the writing end succeeds.
            ends[0] = os.open(self._pipes / f"{name}.0", os.O_WRONLY)
            stack.callback(os.close, ends[0])
            yield name, ends
