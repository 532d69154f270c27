"""A Docker sandbox's life: its images, its start, and its removal whatever happens."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from shlex import join, quote

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.interface import Sandbox, SandboxRequest
from niceeval.sandbox.providers import leftovers
from niceeval.sandbox.providers.compose_project import ComposeProject
from niceeval.sandbox.providers.container import AgentsContainer
from niceeval.sandbox.providers.container_options import ContainerOptions
from niceeval.sandbox.providers.container_shells import make_pipes_folder, pipes_folder
from niceeval.sandbox.providers.deployment import PREPARED, Deployment
from niceeval.sandbox.providers.engine import call, connect
from niceeval.sandbox.providers.fetch import Fetch
from niceeval.sandbox.providers.local import Janitor
from niceeval.sandbox.providers.lone_container import LoneContainer
from niceeval.sandbox.waiting import finish

START_SECONDS = 900


@asynccontextmanager
async def plan_deployment(
    options: ContainerOptions, request: SandboxRequest
) -> AsyncIterator[tuple[Deployment, str]]:
    """A deployment that has its images and has not started, and the name of the agent's image."""
    loop = asyncio.get_running_loop()

    def progress(text: str) -> None:
        loop.call_soon_threadsafe(request.on_progress, text)

    with await call("reach Docker", connect) as api:
        deployment = (ComposeProject if options.compose else LoneContainer)(api, options, request)
        yield deployment, await _fetch_images(deployment, Fetch(progress))


async def _fetch_images(deployment: Deployment, fetch: Fetch) -> str:
    options = deployment.options
    what = f"build {options.dockerfile}" if options.dockerfile else "get the images"

    def work() -> str:
        with fetch.watching(deployment.api):
            return deployment.fetch_images(fetch)

    try:
        async with asyncio.timeout(options.build_timeout):
            return await call(what, work)
    except TimeoutError:
        fetch.give_up()
        raise SandboxError(
            f"cannot {what} within the build timeout of {options.build_timeout:g} s."
        ) from None


@asynccontextmanager
async def open_containers(options: ContainerOptions, request: SandboxRequest) -> AsyncIterator[Sandbox]:
    async with plan_deployment(options, request) as (deployment, image), AsyncExitStack() as stack:
        sweep = join([sys.executable, "-P", leftovers.__file__, deployment.kind, request.id])
        janitor = Janitor(f'rm -rf {quote(str(pipes_folder(request)))}; [ "$dismissed" ] || {sweep}')
        stack.push_async_callback(janitor.close)
        stack.callback(deployment.close)
        pipes = make_pipes_folder(deployment.api, request)
        container = AgentsContainer(deployment, pipes)
        stack.callback(container.close)
        try:
            await _start(deployment, f"{PREPARED}:{request.snapshot}" if request.snapshot else image, pipes)
            await container.prepare()
            yield container
        finally:
            if not container.kept:
                await finish(call(f"remove {request.id}", deployment.remove), "removing a container")
            janitor.dismiss()


async def _start(deployment: Deployment, image: str, pipes: Path | None) -> None:
    try:
        async with asyncio.timeout(START_SECONDS):
            await deployment.start(image, pipes)
    except TimeoutError:
        raise SandboxError(
            f"the containers were not ready after {START_SECONDS} s. Look at their health checks."
        ) from None
