"""A sandbox that is a Docker container. This file is the recipe; `container` does the work."""

import os
import re
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.ignores import patterns
from niceeval.sandbox.interface import Provider, Sandbox, SandboxRequest
from niceeval.sandbox.network import Network, NetworkOption
from niceeval.sandbox.providers.container_options import DEFAULT_IMAGE, ContainerOptions
from niceeval.sandbox.providers.local import callers_folder


def docker(
    image: str | None = None,
    *,
    dockerfile: str | os.PathLike[str] | None = None,
    network: NetworkOption = True,
    memory: str | int | None = None,
    cpus: float | None = None,
    user: str | None = None,
    ignore: Iterable[str] = (),
    eval_network: NetworkOption | None = None,
) -> Provider:
    """Sandboxes that are Docker containers.

    Args:
        image: The image, which is pulled if it is missing. By default, python:3.13-bookworm.
        dockerfile: A Dockerfile to build instead, with its folder as the context. A relative path starts at
            the calling file.
        network: True, False or "none"; "model" for the agent's model alone; or a list of hosts, such as
            `["pypi.org", "*.npmjs.org"]`, for the model and those.
        memory: A memory limit, in bytes or as text such as "2g".
        cpus: A limit on CPUs, such as 0.5.
        user: The user to run as, in place of the image's own.
        ignore: More patterns, as in .gitignore, for the diff to leave out.
        eval_network: What the eval's own commands may reach besides: True for any host, or a list.

    Raises:
        SandboxError: Both `image` and `dockerfile` are given, or a limit or a network is not valid.
    """
    if image and dockerfile:
        raise SandboxError("docker() takes image= or dockerfile=, not both.")
    if memory is not None and not re.fullmatch(r"\d+(\.\d+)?[kmg]?b?", str(memory), re.IGNORECASE):
        raise SandboxError(f'docker(memory={memory!r}) is not a size. Write it like "512m" or "2g".')
    if cpus is not None and not (isinstance(cpus, int | float) and cpus > 0):
        raise SandboxError(f"docker(cpus={cpus!r}) must be a number above 0.")
    file = os.path.normpath(callers_folder() / dockerfile) if dockerfile else None
    reach = Network.of(network, eval_network)
    return Docker(image or DEFAULT_IMAGE, file, reach, memory, cpus, user, patterns(ignore))


@dataclass(frozen=True)
class Docker(ContainerOptions, Provider):
    """The provider that `docker()` returns."""

    ignore: tuple[str, ...] = ()

    def open(self, request: SandboxRequest) -> AbstractAsyncContextManager[Sandbox]:
        from niceeval.sandbox.providers.container import open_container

        return open_container(self, request)

    def sources(self) -> list[Path]:
        if not self.dockerfile:
            return []
        from niceeval.sandbox.providers.images import context_files

        return context_files(Path(self.dockerfile))
