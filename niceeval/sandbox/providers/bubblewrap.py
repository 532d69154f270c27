"""A sandbox made of Linux namespaces, with no daemon.

One `bwrap` lasts as long as the sandbox. Its first process starts a shell for each request,
on named pipes in a folder that the sandbox cannot write to.
"""

import asyncio
import itertools
import json
import os
import shutil
import signal
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import join, quote

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.ignores import patterns
from niceeval.sandbox.interface import Provider, Sandbox, SandboxRequest, Shell, Snapshots
from niceeval.sandbox.network import OPEN, Network, NetworkOption
from niceeval.sandbox.providers.folder_snapshots import FolderSnapshots, restore_folders, save_folders
from niceeval.sandbox.providers.local import (
    SHARED_INSIDE,
    SYSTEM_PATH,
    Janitor,
    callers_folder,
    close_all,
    private_folder,
    shell_over,
    spawn,
)
from niceeval.sandbox.providers.mounts import SYSTEM, is_under, system_arguments, view_arguments
from niceeval.sandbox.providers.relay import listen_inside, relay
from niceeval.sandbox.waiting import finish

WORKDIR, HOME, PIPES = "/workspace", "/home/agent", "/run/niceeval"

# The first process cannot be killed from inside. It reaps orphans while it waits for the loop, and
# restarts that if it is killed. `setsid -f` stands in for `&`, which would leave SIGINT ignored.
_SERVE = f"""
command -v setsid >/dev/null || {{ echo 'setsid, from util-linux, is not installed' >&2; exit 1; }}
echo ready; exec 2>/dev/null
until (while read -r n; do
  setsid -f sh <{PIPES}/$n.0 >{PIPES}/$n.1 2>{PIPES}/$n.2; echo "$n"
done); do :; done
"""


def bubblewrap(
    network: NetworkOption = True,
    mounts: Iterable[str | os.PathLike[str]] = (),
    *,
    ignore: Iterable[str] = (),
    eval_network: NetworkOption | None = None,
) -> Provider:
    """Sandboxes made of Linux namespaces, with no daemon. They need the `bwrap` program.

    Each sees the host's system folders read-only, and has its own workdir, HOME and /tmp.

    Args:
        network: True, False or "none"; "model" for the agent's model alone; or a list of hosts, such as
            `["pypi.org", "*.npmjs.org"]`, for the model and those.
        mounts: More host paths to show read-only, each at its own path. A relative one starts at the calling
            file.
        ignore: More patterns, as in .gitignore, for the diff to leave out.
        eval_network: What the eval's own commands may reach besides: True for any host, or a list.

    Raises:
        SandboxError: A network is not valid.
    """
    base = callers_folder()
    paths = [mounts] if isinstance(mounts, str | os.PathLike) else mounts
    absolute = (os.path.normpath(base / Path(path).expanduser()) for path in paths)
    return Bubblewrap(Network.of(network, eval_network), tuple(absolute), patterns(ignore))


@dataclass(frozen=True)
class Bubblewrap(Provider):
    network: Network = OPEN
    mounts: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    @asynccontextmanager
    async def open(self, request: SandboxRequest) -> AsyncIterator[Sandbox]:
        program = shutil.which("bwrap")
        if not program:
            raise SandboxError("bwrap is not installed. On Linux, install the package bubblewrap.")
        async with private_folder(request.id) as (root, janitor):
            if request.snapshot:
                await restore_folders(request.snapshot, root)
            argv = [program, *self._arguments(request, root)]
            sandbox = BubblewrapSandbox(root, argv, janitor, self.network)
            try:
                await finish(sandbox.start(), "starting bubblewrap")
                yield sandbox
            finally:
                await finish(sandbox.stop(), "stopping bubblewrap")

    def snapshots(self) -> Snapshots:
        return FolderSnapshots()

    def _arguments(self, request: SandboxRequest, root: Path) -> list[str]:
        # Never root inside: some agents refuse to work as root.
        uid, gid = os.getuid() or 1000, os.getgid() or 1000
        (root / "pipes").mkdir()
        (root / "blank").touch()
        (root / "passwd").write_text(f"root:x:0:0::/root:/bin/sh\nagent:x:{uid}:{gid}::{HOME}:/bin/sh\n")
        (root / "group").write_text(f"root:x:0:\nagent:x:{gid}:\n")
        path = [folder for folder in os.get_exec_path() if is_under(folder, [*SYSTEM, *self.mounts])]
        env = {
            "PATH": ":".join(dict.fromkeys([*path, *SYSTEM_PATH.split(":")])),
            "HOME": HOME,
            "USER": "agent",
            "LANG": "C.UTF-8",
            "NICEEVAL_SANDBOX": request.id,
            "NICEEVAL_SHARED": SHARED_INSIDE,
        }
        return [
            *("--unshare-all", "--unshare-user", *(["--share-net"] if self.network.open else [])),
            *("--uid", str(uid), "--gid", str(gid), "--cap-drop", "ALL", "--die-with-parent"),
            *system_arguments(),
            *("--dev", "/dev", "--proc", "/proc"),
            # The kernel lets root's files be written by owner, whatever the id is called inside.
            *(("--ro-bind", "/proc/sys", "/proc/sys") if os.getuid() == 0 else ()),
            *("--bind", f"{root}/work", WORKDIR, "--bind", f"{root}/home", HOME),
            *("--bind", f"{root}/tmp", "/tmp", "--symlink", "/tmp", "/var/tmp"),
            *view_arguments(self.mounts, request.project, root / "blank"),
            *("--ro-bind", f"{root}/passwd", "/etc/passwd", "--ro-bind", f"{root}/group", "/etc/group"),
            *("--ro-bind", f"{root}/pipes", PIPES, "--ro-bind", str(request.shared), SHARED_INSIDE),
            *("--remount-ro", "/", "--chdir", WORKDIR),
            *(word for name, value in env.items() for word in ("--setenv", name, value)),
        ]


class BubblewrapSandbox(Sandbox):
    workdir, home = WORKDIR, HOME

    def __init__(self, root: Path, argv: list[str], janitor: Janitor, network: Network) -> None:
        self.local_workdir = root / "work"
        self._root, self._argv, self._janitor, self.network = root, argv, janitor, network
        self._numbers = itertools.count()
        self._lock = asyncio.Lock()
        self._control: Shell | None = None
        self._first_pid = 0
        serve = ["--as-pid-1", "--json-status-fd", "2", "sh", "-c", _SERVE]
        self._bwrap, self._pipes = spawn([*argv, *serve], {})

    async def start(self) -> None:
        self._control = control = await shell_over(*self._pipes)
        if await control.stdout.readline() != b"ready\n":
            lines = (await control.stderr.read()).decode(errors="replace").splitlines()
            cause = " ".join(line for line in lines if not line.startswith("{"))
            raise SandboxError(
                f"bubblewrap could not start ({cause}). It needs unprivileged user namespaces, "
                "which containers and AppArmor often forbid. Allow them, or use docker()."
            )
        self._first_pid = json.loads(await control.stderr.readline())["child-pid"]

    async def stop(self) -> None:
        # When the first process dies the kernel ends all the others, and only then does bwrap exit.
        if self._bwrap.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self._first_pid or self._bwrap.pid, signal.SIGKILL)
        await asyncio.to_thread(self._bwrap.wait)
        if self._control:
            self._control.close()

    async def open_shell(self, *, as_root: bool) -> Shell:
        assert self._control
        number = next(self._numbers)
        pipes = [self._root / "pipes" / f"{number}.{stream}" for stream in range(3)]
        ends: list[int] = []
        try:
            for pipe in pipes:
                os.mkfifo(pipe)
                ends.append(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK))
            # Our reading end of stdin is only there so that opening the writing end succeeds.
            ends.append(os.open(pipes[0], os.O_WRONLY))
            async with self._lock:
                self._control.stdin.write(b"%d\n" % number)
                while (answer := await self._control.stdout.readline()) != b"%d\n" % number:
                    if not answer:
                        raise SandboxError("the bubblewrap sandbox has stopped.")
            stdin, stderr, stdout = ends.pop(), ends.pop(), ends.pop()
            return await shell_over(stdin, stdout, stderr)
        except OSError as error:
            raise SandboxError(f"cannot start a command in the sandbox: {error}") from None
        finally:
            close_all(*ends)
            for pipe in pipes:
                pipe.unlink(missing_ok=True)

    @asynccontextmanager
    async def forward(self, port: int) -> AsyncIterator[str]:
        if self.network.open:
            yield f"127.0.0.1:{port}"
        else:
            async with relay(await asyncio.to_thread(listen_inside, self._first_pid), port) as address:
                yield address

    async def save(self, name: str) -> None:
        await self.stop()
        await save_folders(self._root, name)

    def keep(self) -> str:
        self._janitor.dismiss()
        enter = self._root / "enter"
        enter.write_text(f'#!/bin/sh\nexec env -i TERM="$TERM" {join(self._argv)} --new-session sh "$@"\n')
        enter.chmod(0o700)
        return f"enter:  {quote(str(enter))}\nremove: rm -rf {quote(str(self._root))}"
