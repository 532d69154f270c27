"""What a Docker sandbox's container is made from, and what it may use."""

from dataclasses import dataclass, field
from pathlib import Path

from niceeval.sandbox.network import OPEN, Network

DEFAULT_IMAGE = "python:3.13-bookworm"
RUN_LABEL = "niceeval.run"
IDLE = ("sh", "-c", "while :; do sleep 3600; done")
"""A command that keeps a container running, and reaps orphans meanwhile."""

Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Build:
    """What an image is built from."""

    context: Path
    dockerfile: Path
    args: Pairs = ()
    target: str | None = None


@dataclass(frozen=True)
class ContainerOptions:
    """The checked arguments of `docker()`."""

    image: str | None = None
    dockerfile: str | None = None
    network: Network = OPEN
    memory: str | int | None = None
    cpus: float | None = None
    user: str | None = None
    env: Pairs = ()
    workdir: str | None = None
    build_args: Pairs = ()
    entrypoint: bool | tuple[str, ...] = False
    compose: tuple[str, ...] = ()
    service: str = "main"
    variables: Pairs = ()
    build_timeout: float | None = field(default=None, repr=False)
    """Seconds to build and pull the images in. It changes no result, so it is in no fingerprint."""
    default_workdir: str = "/workspace"
    """The workdir of an image that has no WORKDIR."""

    @property
    def build(self) -> Build | None:
        """How to build `dockerfile`, if there is one."""
        if not self.dockerfile:
            return None
        return Build(Path(self.dockerfile).parent, Path(self.dockerfile), self.build_args)
