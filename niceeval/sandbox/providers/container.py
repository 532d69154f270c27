"""One container's life."""

import asyncio
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from shlex import join

import docker
from docker.errors import APIError, DockerException, NotFound

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.interface import Sandbox, SandboxRequest, Shell
from niceeval.sandbox.providers import images
from niceeval.sandbox.providers.container_options import ContainerOptions
from niceeval.sandbox.providers.engine import Attachment, call
from niceeval.sandbox.providers.folders import open_folders
from niceeval.sandbox.providers.local import SHARED_INSIDE, Janitor
from niceeval.sandbox.providers.relay import listen_inside, relay
from niceeval.sandbox.waiting import finish

RUN_LABEL = "niceeval.run"

# The first process ends when the runner's connection to its stdin does, unless told to stay, and the
# engine then removes the container. While it waits it reaps orphans.
_HOLD = "until (read -r keep && while :; do sleep 3600; done; true); do :; done"

# The engine closes an exec's pipes when it exits. The two `cat`s keep them open for a server left behind.
_SHELL = "{ $(command -v setsid) sh 2>&1 >&3 3>&- | cat >&2; } 3>&1 | cat"

# For a runner killed between creating the container and starting it.
_REMOVE = """
import docker, sys, time
for pause in (0, 1, 3):
    time.sleep(pause)
    try:
        docker.from_env().api.remove_container(sys.argv[1], force=True, v=True)
        break
    except docker.errors.DockerException:
        pass
"""


@asynccontextmanager
async def open_container(options: ContainerOptions, request: SandboxRequest) -> AsyncIterator[Sandbox]:
    loop = asyncio.get_running_loop()

    def progress(text: str) -> None:
        loop.call_soon_threadsafe(request.on_progress, text)

    api = await call("reach Docker", _connect)
    with api:
        if file := options.dockerfile:
            image = await call(f"build {file}", lambda: images.ensure_built(api, Path(file), progress))
        else:
            image = await call(
                f"pull {options.image}", lambda: images.ensure_pulled(api, options.image, progress)
            )
        container = Container(api, options, request)
        janitor = Janitor(f'[ "$dismissed" ] || {join([sys.executable, "-c", _REMOVE, request.id])}')
        try:
            what = f"start a container of {options.dockerfile or image}"
            await finish(call(what, lambda: container.start(image)), "starting a container", 300)
            await container.prepare()
            yield container
        finally:
            try:
                await finish(call(f"remove {request.id}", container.remove), "removing a container")
                janitor.dismiss()
            finally:
                await janitor.close()


def _connect() -> docker.APIClient:
    try:
        return docker.from_env(timeout=120).api
    except DockerException as error:
        where = os.environ.get("DOCKER_HOST", "the default socket")
        cause: BaseException = error
        while cause.__context__:
            cause = cause.__context__
        raise SandboxError(
            f"no Docker engine answered at {where} ({cause}). Start one, or set DOCKER_HOST."
        ) from None


class Container(Sandbox):
    def __init__(self, api: docker.APIClient, options: ContainerOptions, request: SandboxRequest) -> None:
        self._api, self._options, self._request = api, options, request
        self._name = request.id
        self.network = options.network
        self._lifeline: Attachment | None = None
        self._kept = False
        self._env: dict[str, str] = {}

    def start(self, image: str) -> None:
        api, options = self._api, self._options
        config = api.inspect_image(image)["Config"]  # type: ignore[no-untyped-call]
        self.workdir = config.get("WorkingDir") or "/workspace"
        api.create_container(
            image,
            name=self._name,
            entrypoint=["sh", "-c", _HOLD],
            user=options.user,
            stdin_open=True,
            environment={"NICEEVAL_SANDBOX": self._name, "NICEEVAL_SHARED": SHARED_INSIDE},
            labels={RUN_LABEL: self._request.run_id},
            host_config=api.create_host_config(
                auto_remove=True,
                binds={str(self._request.shared): {"bind": SHARED_INSIDE, "mode": "ro"}},
                network_mode=None if options.network.open else "none",
                mem_limit=options.memory,
                memswap_limit=options.memory,
                nano_cpus=int(options.cpus * 1e9) if options.cpus else None,
            ),
        )
        self._lifeline = Attachment(api.attach_socket(self._name, {"stdin": 1, "stdout": 1, "stream": 1}))
        api.start(self._name)

    async def prepare(self) -> None:
        """Finds the workdir and the home, and lets the user write to both."""
        self.workdir, self.home = await open_folders(self, self._request.on_progress)
        self._env = {"HOME": self.home}

    def remove(self) -> None:
        try:
            if not self._kept:
                self._api.remove_container(self._name, force=True, v=True)
        except NotFound:
            pass
        except APIError as error:
            if error.status_code != 409:  # the engine is removing it already
                raise
            with suppress(NotFound):
                self._api.wait(self._name, condition="removed")
        finally:
            if self._lifeline:
                self._lifeline.close()

    async def open_shell(self, *, as_root: bool) -> Shell:
        def attach() -> Attachment:
            user, env = ("0", None) if as_root else ("", self._env)
            argv = ["sh", "-c", _SHELL]
            made = self._api.exec_create(
                self._name, argv, stdin=True, user=user, environment=env, workdir="/"
            )
            return Attachment(self._api.exec_start(made["Id"], socket=True))

        attachment = await call("start a command in the container", attach)
        return await attachment.shell()

    @asynccontextmanager
    async def forward(self, port: int) -> AsyncIterator[str]:
        async with AsyncExitStack() as stack:
            if listening := await call("open a port for the container", self._listen):
                yield await stack.enter_async_context(relay(listening[0], port, only_from=listening[1]))
            else:
                yield f"host.docker.internal:{port}"

    def _listen(self) -> tuple[socket.socket, str | None] | None:
        """A listener that the container can reach, and who may use it. None: the engine has a way."""
        details = self._api.inspect_container(self._name)
        pid = details["State"]["Pid"]
        with suppress(OSError, SandboxError):
            # With the engine on another machine, that pid would be a stranger's.
            if f"NICEEVAL_SANDBOX={self._name}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes():
                return listen_inside(pid), None
        if not self.network.open:
            raise SandboxError(
                "a container with a limited network can reach the runner only if the runner is root, "
                "or the engine is rootless. Use network=True, or bubblewrap()."
            )
        if self._api.info()["OperatingSystem"] == "Docker Desktop":
            return None
        network = next(iter(details["NetworkSettings"]["Networks"].values()))
        return socket.create_server((network["Gateway"], 0)), network["IPAddress"]

    def keep(self) -> str:
        assert self._lifeline
        try:
            self._lifeline.socket.sendall(b"keep\n")
        except OSError:
            raise SandboxError(f"cannot keep {self._name}: it has stopped.") from None
        self._kept = True
        enter = join(["docker", "exec", "-it", "-w", self.workdir, self._name, "sh"])
        return f"enter:  {enter}\nremove: docker rm -f {self._name}"
