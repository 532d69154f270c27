"""Installs an agent's program in a sandbox, with one download for each kind of machine where possible."""

import asyncio
import os
import re
import tarfile
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from niceeval.agents.converters import AgentBroke
from niceeval.agents.packages import Package
from niceeval.agents.platforms import PROBE, Machine
from niceeval.agents.shared_copies import TIMEOUT, fill, path_of, stamp
from niceeval.sandbox import Workspace, shared_folder
from niceeval_sdk import Sandbox


@dataclass(frozen=True)
class Program:
    argv: tuple[str, ...]
    about: str
    """What it printed for `--version`."""


@dataclass
class _Search:
    """The search for a working copy in one sandbox."""

    package: Package
    sandbox: Sandbox | Workspace
    env: Mapping[str, str]
    machine: Machine
    causes: list[str] = field(default_factory=list)

    async def working(self, root: str) -> Program | None:
        """The copy in `root`, or the sandbox's own if that is empty, if it prints the wanted version."""
        argv = ("sh", "-c", self.package.launcher(self.machine), root)
        done = await self.sandbox.run(*argv, "--version", env=self.env, timeout=TIMEOUT)
        version = rf"(?<![\d.]){re.escape(self.package.version)}(?![\w.])"
        if not done.exit_code and re.search(version, done.stdout):
            return Program(argv, done.stdout.strip())
        if root:
            self.causes.append(f"The copy in {root} does not work: {(done.stdout + done.stderr)[-1500:]}")
        return None

    def failure(self) -> AgentBroke:
        opening = f"{self.package.name} {self.package.version} could not be installed."
        lines = [f"{opening} {self.package.lacking(self.machine)}", *dict.fromkeys(self.causes)]
        return AgentBroke("\n".join(line.strip() for line in lines))


class Installer:
    """Provides a package's program in sandboxes.

    It tries, in order: the shared folder, the sandbox's own copy, a new copy in the shared folder, and a new
    one in the sandbox.
    """

    def __init__(self, package: Package) -> None:
        self._package = package
        self._working: dict[Machine, Program] = {}
        self._filling: dict[str, asyncio.Future[None]] = {}

    async def provide(self, sandbox: Sandbox, env: Mapping[str, str]) -> Program:
        search = await self._begin(sandbox, env)
        if program := await self._lasting(search):
            return program
        if not self._package.can_run_on(search.machine):
            raise search.failure()
        root = f"{sandbox.home}/.niceeval/{self._package.folder(search.machine)}"
        inside, copy = self._install_inside, self._copy_in
        for way in {"open": (inside, copy), "model": (copy, inside), "none": (copy,)}[sandbox.network]:
            if await way(search, root) and (program := await search.working(root)):
                return program
        raise search.failure()

    async def prepare(self, workspace: Workspace, env: Mapping[str, str]) -> None:
        """Installs what sandboxes like this one need, so that `provide` needs no registry."""
        search = await self._begin(workspace, env)
        if await self._lasting(search):
            return
        if search.causes or not (self._package.can_run_on(search.machine) and await self._fill(search)):
            raise search.failure()

    async def _begin(self, sandbox: Sandbox | Workspace, env: Mapping[str, str]) -> _Search:
        return _Search(
            self._package, sandbox, env, Machine.read((await sandbox.shell(PROBE, env=env)).stdout)
        )

    async def _lasting(self, search: _Search) -> Program | None:
        """Finds or makes a copy that other sandboxes will have too. It replaces one that is broken."""
        package, machine = self._package, search.machine
        if not package.can_run_on(machine):
            return await search.working("")
        before = stamp(path_of(package, machine))
        if program := await self._from_shared(search) or await search.working(""):
            return program
        if await _shares(search.sandbox, machine.shared) and await self._fill(search, before):
            return await self._from_shared(search)
        return None

    async def _from_shared(self, search: _Search) -> Program | None:
        machine = search.machine
        root = f"{machine.shared}/agents/{self._package.folder(machine)}"
        if not machine.shared or (await search.sandbox.run("test", "-d", root)).exit_code:
            return None
        # Starting an agent takes seconds, so it is tried once for each kind of sandbox.
        if machine not in self._working and (program := await search.working(root)):
            self._working[machine] = program
        return self._working.get(machine)

    async def _fill(self, search: _Search, broken: tuple[int, int] | None = None) -> bool:
        """Installs in the shared folder. Attempts share one install, which goes on if they are cancelled."""
        folder = self._package.folder(search.machine)
        earlier = self._filling.get(folder)
        if earlier is None or (earlier.done() and earlier.exception()):
            work = asyncio.to_thread(fill, self._package, search.machine, broken)
            self._filling[folder] = asyncio.ensure_future(work)
        try:
            await asyncio.shield(self._filling[folder])
        except OSError as error:
            search.causes.append(f"Installing it on this machine failed: {error}")
            return False
        return True

    async def _install_inside(self, search: _Search, root: str) -> bool:
        script = self._package.installer(search.machine, inside=True)
        done = await search.sandbox.run("sh", "-c", script, root, env=search.env, timeout=TIMEOUT)
        if done.exit_code:
            search.causes.append(f"Installing it in the sandbox failed: {done.stderr[-1500:]}")
        return not done.exit_code

    async def _copy_in(self, search: _Search, root: str) -> bool:
        """Sends this machine's copy to a sandbox that does not see the shared folder."""
        sandbox = search.sandbox
        if await _shares(sandbox, search.machine.shared) or not await self._fill(search):
            return False
        with tempfile.NamedTemporaryFile() as archive:
            await asyncio.to_thread(_pack, path_of(self._package, search.machine), archive.name)
            await sandbox.upload(Path(archive.name), f"{root}.tar")
        script = 'rm -rf "$0" && mkdir "$0" && tar -xof "$0.tar" -C "$0" && rm "$0.tar"'
        done = await sandbox.run("sh", "-c", script, root, timeout=TIMEOUT)
        if done.exit_code:
            search.causes.append(f"Copying it into the sandbox failed: {done.stderr[-1500:]}")
        return not done.exit_code


def _pack(folder: Path, file: str) -> None:
    with tarfile.open(file, "w", format=tarfile.GNU_FORMAT) as archive:
        archive.add(folder, ".")


async def _shares(sandbox: Sandbox | Workspace, shared: str) -> bool:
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
