"""Installs an agent's program in a sandbox, with one download for each machine where possible."""

import asyncio
import fcntl
import os
import platform
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from niceeval.agents.converters import AgentBroke
from niceeval.agents.packages import Package
from niceeval.sandbox import shared_folder
from niceeval_sdk import Sandbox

TIMEOUT = 900

_PROBE = """
echo "$NICEEVAL_SHARED"; uname -sm; node --version || echo
for python in python3.12 python3.13 python3.14 python3.15 python3; do
  "$python" -ISc 'import sys; print("%d.%d" % sys.version_info[:2])' && break
done || echo
cat /etc/os-release; echo "$PATH"
"""


@dataclass(frozen=True)
class Program:
    argv: tuple[str, ...]
    about: str
    """What it printed for `--version`."""


class Installer:
    """Provides a package's program in sandboxes.

    It tries, in order: the shared folder, the sandbox's own copy, installing in the shared folder, and
    installing in the sandbox.
    """

    def __init__(self, package: Package) -> None:
        self._package = package
        self._working: dict[str, Program] = {}
        self._filling: dict[str, asyncio.Future[None]] = {}

    async def provide(self, sandbox: Sandbox, env: dict[str, str]) -> Program:
        package, probe = self._package, (await sandbox.shell(_PROBE, env=env)).stdout
        shared, machine, node, python = [*probe.split("\n"), "", "", ""][:4]
        runtime = package.runtime({"node": node, "python": python})
        folder, causes = package.folder(runtime), []

        async def working(root: str) -> Program | None:
            argv = ("sh", "-c", package.launcher(runtime), root)
            done = await sandbox.run(*argv, "--version", env=env, timeout=TIMEOUT)
            if not done.exit_code and re.search(
                rf"(?<![\d.]){re.escape(package.version)}(?![\w.])", done.stdout
            ):
                return Program(argv, done.stdout.strip())
            if root:
                causes.append(f"The copy in {root} does not work: {(done.stdout + done.stderr)[-1500:]}")
            return None

        async def from_shared() -> Program | None:
            root = f"{shared}/agents/{folder}"
            if not shared or (await sandbox.run("test", "-d", root)).exit_code:
                return None
            # Starting an agent takes seconds, so it is tried once for each kind of sandbox.
            if probe not in self._working and (program := await working(root)):
                self._working[probe] = program
            return self._working.get(probe)

        if program := await from_shared() or await working(""):
            return program
        if (
            not causes
            and machine == f"{platform.system()} {platform.machine()}"
            and await _shares(sandbox, shared)
        ):
            try:
                await self._fill(runtime)
            except OSError as error:
                causes.append(f"Installing it on this machine failed: {error}")
            if program := await from_shared():
                return program
        root = f"{sandbox.home}/.niceeval/{folder}"
        done = await sandbox.run("sh", "-c", package.installer(runtime), root, env=env, timeout=TIMEOUT)
        if done.exit_code:
            causes.append(f"Installing it in the sandbox failed: {done.stderr[-1500:]}")
        elif program := await working(root):
            return program
        raise AgentBroke(
            "\n".join([f"{package.name} {package.version} could not be installed.", *causes]).strip()
        )

    async def _fill(self, runtime: str) -> None:
        """Installs in the shared folder. Attempts share one install, which goes on if they are cancelled."""
        if runtime not in self._filling or self._filling[runtime].done():
            self._filling[runtime] = asyncio.ensure_future(asyncio.to_thread(fill, self._package, runtime))
        await asyncio.shield(self._filling[runtime])


async def _shares(sandbox: Sandbox, shared: str) -> bool:
    """Whether the sandbox sees this machine's shared folder, which it may not if this adapter is served."""
    mark = shared_folder() / f".seen-{os.urandom(8).hex()}"
    try:
        mark.touch()
    except OSError:
        return False
    try:
        return not (await sandbox.run("test", "-e", f"{shared}/{mark.name}")).exit_code
    finally:
        mark.unlink()


def fill(package: Package, runtime: str) -> None:
    """Installs in the shared folder, whole or not at all, whatever other processes are doing."""
    target = Path(shared_folder(), "agents", package.folder(runtime))
    staging = target.with_name(f".{target.name}.partial")
    target.parent.mkdir(exist_ok=True)
    with target.with_name(f".{target.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if target.exists():
            return
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        argv = ["sh", "-c", package.installer(runtime), str(staging)]
        try:
            # The installer holds the lock too, in case it outlives this process.
            done = subprocess.run(
                argv,
                cwd=staging,
                input="",
                capture_output=True,
                text=True,
                timeout=TIMEOUT,
                pass_fds=[lock.fileno()],
            )
            if done.returncode:
                raise OSError(done.stderr[-1500:])
            staging.rename(target)
        except subprocess.TimeoutExpired:
            raise OSError(f"it took over {TIMEOUT} s") from None
        finally:
            shutil.rmtree(staging, ignore_errors=True)
