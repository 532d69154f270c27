"""What a Docker sandbox's container is made from, and what it may use."""

from dataclasses import dataclass

from niceeval.sandbox.network import OPEN, Network

DEFAULT_IMAGE = "python:3.13-bookworm"


@dataclass(frozen=True)
class ContainerOptions:
    """The checked arguments of `docker()`."""

    image: str = DEFAULT_IMAGE
    dockerfile: str | None = None
    network: Network = OPEN
    memory: str | int | None = None
    cpus: float | None = None
    user: str | None = None
