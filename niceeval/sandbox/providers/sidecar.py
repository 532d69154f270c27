"""Forwards a port into a container that has no network, where the runner cannot join it: as on a Mac.

A small second container shares the first one's loopback, and talks to the runner over its stdin and stdout.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import docker
from docker.errors import APIError
from docker.types import LogConfig

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.interface import SandboxRequest
from niceeval.sandbox.providers import images, tunnel
from niceeval.sandbox.providers.container_options import RUN_LABEL
from niceeval.sandbox.providers.engine import Attachment, call
from niceeval.sandbox.providers.fetch import Fetch
from niceeval.sandbox.waiting import finish

IMAGE = "python:3.13-alpine"
IMAGE_VARIABLE = "NICEEVAL_RELAY_IMAGE"


@asynccontextmanager
async def forward_by_sidecar(api: docker.APIClient, request: SandboxRequest, port: int) -> AsyncIterator[str]:
    """Gives the `host:port` at which the sandbox's container reaches the runner's loopback `port`."""
    image, name = os.environ.get(IMAGE_VARIABLE) or IMAGE, f"{request.id}-port-{port}"
    advice = f"A container with a limited network needs it. {IMAGE_VARIABLE} names another with Python 3.10+."
    loop = asyncio.get_running_loop()

    def tell(text: str) -> None:
        loop.call_soon_threadsafe(request.on_progress, text)

    def start() -> Attachment:
        api.create_container(
            image,
            name=name,
            entrypoint=["python3", "-I", "-c", Path(tunnel.__file__).read_text()],
            user="65534",
            stdin_open=True,
            labels={RUN_LABEL: request.run_id},
            host_config=api.create_host_config(
                auto_remove=True,
                network_mode=f"container:{request.id}",
                cap_drop=["ALL"],
                read_only=True,
                # Its output is the agent's traffic.
                log_config=LogConfig(type="none"),
            ),
        )
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        attachment = Attachment(api.attach_socket(name, streams))
        api.start(name)
        return attachment

    def remove() -> None:
        with suppress(APIError):  # it removes itself when its input ends
            api.remove_container(name, force=True)

    async with AsyncExitStack() as stack:
        stack.push_async_callback(lambda: finish(call(f"remove {name}", remove), "removing a container"))
        try:
            await call(f"pull {image}", lambda: images.ensure_pulled(api, image, Fetch(tell)))
            attachment = await finish(call(f"start {image}", start), "starting a container", 300)
        except SandboxError as error:
            raise SandboxError(f"{str(error).rstrip('.')}. {advice}") from None
        pipes = await attachment.shell()
        stack.callback(pipes.close)
        if not (inside := (await pipes.stdout.readline()).strip()).isdigit():
            cause = (await pipes.stderr.read(2000)).decode(errors="replace").strip()
            raise SandboxError(f"the relay in {image} did not start ({cause}). {advice}")
        stack.callback(asyncio.create_task(tunnel.Tunnel(pipes.stdout, pipes.stdin, port).run()).cancel)
        yield f"127.0.0.1:{int(inside)}"
