"""Snapshots of Docker sandboxes: images on the engine."""

from contextlib import suppress
from typing import cast

from docker.errors import NotFound

from niceeval.sandbox.interface import Provider, SandboxRequest, Snapshots
from niceeval.sandbox.providers.container_options import ContainerOptions
from niceeval.sandbox.providers.deployment import PREPARED
from niceeval.sandbox.providers.docker_lifecycle import plan_deployment
from niceeval.sandbox.providers.engine import call, connect
from niceeval.sandbox.providers.images import has_image


class ImageSnapshots(Snapshots):
    async def base(self, provider: Provider, request: SandboxRequest) -> str:
        """The image's id, since a name such as `node:22` may come to stand for another."""
        async with plan_deployment(cast(ContainerOptions, provider), request) as (deployment, image):
            inspect = deployment.api.inspect_image
            return str((await call(f"inspect {image}", lambda: inspect(image)))["Id"])  # type: ignore[no-untyped-call]

    async def has(self, name: str) -> bool:
        with await call("reach Docker", connect) as api:
            return await call("look for a prepared image", lambda: has_image(api, f"{PREPARED}:{name}"))

    async def remove(self, name: str) -> None:
        def remove() -> None:
            with connect() as api, suppress(NotFound):
                api.remove_image(f"{PREPARED}:{name}")

        await call(f"remove the image {PREPARED}:{name}", remove)
