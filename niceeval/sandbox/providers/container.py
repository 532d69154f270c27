"""Running containers as sandboxes: the agent's own, and those of the services beside it."""

import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from shlex import join, quote

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.interface import Sandbox, Shell
from niceeval.sandbox.providers.container_shells import ROOT, ContainerShells
from niceeval.sandbox.providers.deployment import Deployment
from niceeval.sandbox.providers.engine import call
from niceeval.sandbox.providers.folders import open_folders
from niceeval.sandbox.providers.relay import listen_inside, relay
from niceeval.sandbox.providers.sidecar import forward_by_sidecar


class Container(Sandbox):
    """A container as it is, with commands run as `user`, or with "" as its own."""

    home = "/"

    def __init__(self, shells: ContainerShells, user: str, workdir: str) -> None:
        self._shells, self._user, self.workdir = shells, user, workdir

    async def open_shell(self, *, as_root: bool) -> Shell:
        shell = await self._shells.open(ROOT if as_root else self._user)
        if self.home != "/" and not as_root:
            shell.stdin.write(f"export HOME={quote(self.home)}\n".encode(errors="surrogateescape"))
        return shell


class AgentsContainer(Container):
    """The container that the agent works in."""

    def __init__(self, deployment: Deployment, pipes: Path | None) -> None:
        self._deployment, self._api, self._name = deployment, deployment.api, deployment.request.id
        options = deployment.options
        shells = ContainerShells(self._api, self._name, pipes)
        super().__init__(shells, options.user or "", options.workdir or "")
        self.network, self.local_hosts = options.network, deployment.hosts
        self.kept = False

    async def prepare(self) -> None:
        """Finds the workdir and the home, and lets the user write to both."""
        self.workdir = (
            self.workdir or await self._workdir_of(self._name) or self._deployment.options.default_workdir
        )
        try:
            self.workdir, self.home = await open_folders(self, self._deployment.request.on_progress)
        except SandboxError:
            # An entrypoint that has just exited is the better explanation.
            if self._deployment.options.entrypoint or self._deployment.options.compose:
                await self._deployment.wait_until_ready(self._name, "the agent's container")
            raise

    async def service(self, name: str, user: str | None = None) -> Sandbox:
        if name == self._deployment.options.service:
            if user is None:
                return self
            view = Container(self._shells, user, self.workdir)
            view.network = self.network
            return view
        found = await call(f"find the service {name}", lambda: self._deployment.find(name))
        shells = ContainerShells(self._api, found, None)
        return Container(shells, user or "", await self._workdir_of(found) or "/")

    async def _workdir_of(self, container: str) -> str:
        details = await call("inspect a container", lambda: self._api.inspect_container(container))
        return str(details["Config"].get("WorkingDir") or "")

    @asynccontextmanager
    async def forward(self, port: int) -> AsyncIterator[str]:
        async with AsyncExitStack() as stack:
            if listening := await call("open a port for the container", self._listen):
                yield await stack.enter_async_context(relay(listening[0], port, only_from=listening[1]))
            elif self.network.open:
                yield f"host.docker.internal:{port}"
            else:
                yield await stack.enter_async_context(
                    forward_by_sidecar(self._api, self._deployment.request, port)
                )

    def _listen(self) -> tuple[socket.socket, str | None] | None:
        """A listener that the container can reach, and who may use it. None: another way is needed."""
        details = self._api.inspect_container(self._name)
        pid = details["State"]["Pid"]
        with suppress(OSError, SandboxError):
            # With the engine on another machine, that pid would be a stranger's.
            environ, groups = (Path(f"/proc/{pid}", file).read_bytes() for file in ("environ", "cgroup"))
            if f"NICEEVAL_SANDBOX={self._name}\0".encode() in environ or details["Id"].encode() in groups:
                return listen_inside(pid), None
        if not self.network.open or self._api.info()["OperatingSystem"] == "Docker Desktop":
            return None
        network = next(iter(details["NetworkSettings"]["Networks"].values()))
        return socket.create_server((network["Gateway"], 0)), network["IPAddress"]

    async def save(self, name: str) -> None:
        await call("save the container", lambda: self._deployment.commit(name, [self.workdir, self.home]))

    def keep(self) -> str:
        remove = self._deployment.keep()
        self.kept = True
        user = ["-u", self._user] if self._user else []
        enter = join(["docker", "exec", "-it", *user, "-w", self.workdir, self._name, "sh"])
        return f"enter:  {enter}\nremove: {remove}"

    def close(self) -> None:
        self._shells.close()
