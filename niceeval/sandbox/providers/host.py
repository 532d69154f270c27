"""A temporary folder on the runner's machine, with no isolation."""

import os
import subprocess
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from niceeval.sandbox.ignores import patterns
from niceeval.sandbox.interface import Provider, Sandbox, SandboxRequest, Shell
from niceeval.sandbox.providers.local import SYSTEM_PATH, Janitor, private_folder, shell_over, spawn
from niceeval.sandbox.reap import reap_script


def host(*, ignore: Iterable[str] = ()) -> Provider:
    """Sandboxes that are temporary folders on this machine, each with its own HOME.

    They are not isolated: the agent can do all that you can.

    Args:
        ignore: More patterns, as in .gitignore, for the diff to leave out.
    """
    return Host(patterns(ignore))


@dataclass(frozen=True)
class Host(Provider):
    ignore: tuple[str, ...] = ()

    @asynccontextmanager
    async def open(self, request: SandboxRequest) -> AsyncIterator[Sandbox]:
        shells: list[subprocess.Popen[bytes]] = []
        reap = reap_script([f"NICEEVAL_SANDBOX={request.id}"])
        try:
            async with private_folder(request.id, first=reap) as (root, janitor):
                yield HostSandbox(request, root, janitor, shells)
        finally:
            for shell in shells:
                shell.kill()
                shell.wait()


class HostSandbox(Sandbox):
    def __init__(
        self, request: SandboxRequest, root: Path, janitor: Janitor, shells: list[subprocess.Popen[bytes]]
    ) -> None:
        self.local_workdir = root / "work"
        self.workdir, self.home = str(root / "work"), str(root / "home")
        self._root, self._janitor, self._shells = root, janitor, shells
        self._env = {
            "PATH": os.environ.get("PATH", SYSTEM_PATH),
            "HOME": self.home,
            "TMPDIR": str(root / "tmp"),
            "LANG": "C.UTF-8",
            "NICEEVAL_SANDBOX": request.id,
            "NICEEVAL_SHARED": str(request.shared),
        }

    async def open_shell(self, *, as_root: bool) -> Shell:
        child, pipes = spawn(["/bin/sh"], self._env)
        self._shells[:] = [child, *(shell for shell in self._shells if shell.poll() is None)]
        return await shell_over(*pipes)

    def forward(self, port: int) -> AbstractAsyncContextManager[str]:
        return nullcontext(f"127.0.0.1:{port}")

    def keep(self) -> str:
        self._janitor.dismiss()
        return f"enter:  cd {quote(self.workdir)}\nremove: rm -rf {quote(str(self._root))}"
