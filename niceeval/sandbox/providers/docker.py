"""A sandbox that is a Docker container. This file is the recipe; `docker_lifecycle` does the work."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.ignores import patterns
from niceeval.sandbox.interface import Provider, Sandbox, SandboxRequest, Snapshots
from niceeval.sandbox.network import Network, NetworkOption
from niceeval.sandbox.providers.container_options import ContainerOptions, Pairs
from niceeval.sandbox.providers.local import callers_folder

StrPath = str | os.PathLike[str]


def docker(
    image: str | None = None,
    *,
    dockerfile: StrPath | None = None,
    network: NetworkOption = True,
    memory: str | int | None = None,
    cpus: float | None = None,
    user: str | None = None,
    ignore: Iterable[str] = (),
    eval_network: NetworkOption | None = None,
    env: Mapping[str, str] | None = None,
    workdir: str | None = None,
    build_args: Mapping[str, str] | None = None,
    entrypoint: bool | str | Sequence[str] | None = None,
    compose: StrPath | Sequence[StrPath] | None = None,
    service: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> Provider:
    """Sandboxes that are Docker containers, alone or with the services of a Compose file.

    With `compose`, the other arguments describe the agent's service. `image` or `dockerfile` is then the base
    that the files add to, so they need not name that service.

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
        env: Variables to set in the container.
        workdir: The absolute folder that commands run in, in place of the image's WORKDIR. It is made if
            missing.
        build_args: Values for the Dockerfile's ARG lines.
        entrypoint: With True, the image's ENTRYPOINT runs, with a command that idles as its arguments. A
            command, as text or a list, runs in its place and must keep running. By default neither runs.
        compose: A Compose file, or several that are merged in order. Each attempt gets all their services,
            once these are healthy. Paths in the files start at the first one's folder.
        service: The service that the agent works in. By default, "main".
        variables: Values for `${NAME}` in the Compose files, before `env` and the runner's own variables.

    Raises:
        SandboxError: An argument is not valid, or does not go with the others.
    """
    if image and dockerfile:
        raise SandboxError("docker() takes image= or dockerfile=, not both.")
    if memory is not None and not re.fullmatch(r"\d+(\.\d+)?[kmg]?b?", str(memory), re.IGNORECASE):
        raise SandboxError(f'docker(memory={memory!r}) is not a size. Write it like "512m" or "2g".')
    if cpus is not None and not (isinstance(cpus, int | float) and cpus > 0):
        raise SandboxError(f"docker(cpus={cpus!r}) must be a number above 0.")
    if workdir is not None and not str(workdir).startswith("/"):
        raise SandboxError(f'docker(workdir={workdir!r}) must be an absolute path, such as "/app".')
    if build_args and not (dockerfile or compose):
        raise SandboxError("docker(build_args=) needs something to build. Add dockerfile= or compose=.")
    if (service or variables) and not compose:
        raise SandboxError(f"docker({'service' if service else 'variables'}=) needs compose=.")
    base = callers_folder()
    files = [compose] if isinstance(compose, str | os.PathLike) else compose or ()
    return Docker(
        image=image or None,
        dockerfile=os.path.normpath(base / dockerfile) if dockerfile else None,
        network=Network.of(network, eval_network),
        memory=memory,
        cpus=cpus,
        user=None if user is None else str(user),
        env=_pairs("env", env),
        workdir=None if workdir is None else str(workdir),
        build_args=_pairs("build_args", build_args),
        entrypoint=_command(entrypoint),
        compose=tuple(os.path.normpath(base / file) for file in files),
        service=service or "main",
        variables=_pairs("variables", variables),
        ignore=patterns(ignore),
    )


def _pairs(argument: str, given: Mapping[str, str] | None) -> Pairs:
    if given is not None and not isinstance(given, Mapping):
        raise SandboxError(f'docker({argument}=) takes a dict, such as {{"NAME": "value"}}.')
    for name, value in (given or {}).items():
        if not isinstance(name, str) or not re.fullmatch(r"[^=\s\0]+", name):
            raise SandboxError(f"{name!r} in docker({argument}=) cannot name a variable.")
        if not isinstance(value, str) or "\0" in value:
            raise SandboxError(f"{name} in docker({argument}=) must be text, with no NUL in it.")
    return tuple(sorted((given or {}).items()))


def _command(entrypoint: bool | str | Sequence[str] | None) -> bool | tuple[str, ...]:
    if entrypoint is None or isinstance(entrypoint, bool):
        return bool(entrypoint)
    try:
        words = shlex.split(entrypoint) if isinstance(entrypoint, str) else [*map(os.fspath, entrypoint)]
    except (TypeError, ValueError) as error:
        raise SandboxError(f"docker(entrypoint={entrypoint!r}) is not a command: {error}.") from None
    return tuple(words) or False


@dataclass(frozen=True)
class Docker(ContainerOptions, Provider):
    """The provider that `docker()` returns."""

    ignore: tuple[str, ...] = ()

    def open(self, request: SandboxRequest) -> AbstractAsyncContextManager[Sandbox]:
        from niceeval.sandbox.providers.docker_lifecycle import open_containers

        return open_containers(self, request)

    def given_variables(self) -> dict[str, str]:
        return dict((*self.variables, *self.build_args, *self.env))

    def snapshots(self) -> Snapshots:
        from niceeval.sandbox.providers.image_snapshots import ImageSnapshots

        return ImageSnapshots()

    def sources(self) -> list[Path]:
        if not (self.compose or self.build):
            return []
        from niceeval.sandbox.providers import compose_files, images

        return (
            images.context_files(self.build)
            if self.build and not self.compose
            else compose_files.sources(self)
        )

    def fingerprint(self, root: Path) -> str:
        """Also covers what the Compose files take from variables and from other files."""
        own = super().fingerprint(root)
        if not self.compose:
            return own
        from niceeval.sandbox.providers.compose_files import describe

        return hashlib.sha256(ascii((own, describe(self).replace(str(root), ""))).encode()).hexdigest()[:32]
