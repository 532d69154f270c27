"""The containers of one Docker sandbox: what a lone container and a Compose project have in common."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from docker import APIClient

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.interface import SandboxRequest
from niceeval.sandbox.providers.container_options import ContainerOptions
from niceeval.sandbox.providers.container_shells import PIPES_INSIDE
from niceeval.sandbox.providers.engine import call
from niceeval.sandbox.providers.fetch import Fetch
from niceeval.sandbox.providers.local import SHARED_INSIDE
from niceeval.sandbox.providers.mounts import is_under

PREPARED = "niceeval-prepared"


class Deployment(ABC):
    """The agent's container, which has the sandbox's id as its name, and any beside it."""

    kind: str
    """What `leftovers` calls it."""
    hosts: tuple[str, ...] = ()
    """The names by which its containers reach each other."""

    def __init__(self, api: APIClient, options: ContainerOptions, request: SandboxRequest) -> None:
        self.api, self.options, self.request = api, options, request
        self.env = dict(options.env) | {"NICEEVAL_SANDBOX": request.id, "NICEEVAL_SHARED": SHARED_INSIDE}

    @abstractmethod
    def fetch_images(self, fetch: Fetch) -> str:
        """Pulls or builds what is missing, and returns the agent's image. It blocks."""

    @abstractmethod
    async def start(self, image: str, pipes: Path | None) -> None:
        """Starts the containers, the agent's from `image`, and waits until they are ready."""

    @abstractmethod
    def find(self, service: str) -> str:
        """The container of another service. It blocks, and raises SandboxError if there is none."""

    @abstractmethod
    def keep(self) -> str:
        """Lets the containers outlive the runner, and returns the command that removes them."""

    @abstractmethod
    def remove(self) -> None:
        """Removes all that `start` made. It blocks."""

    def close(self) -> None:  # noqa: B027 - a project holds nothing open
        """Frees what the runner holds open."""

    def commit(self, name: str, folders: Iterable[str]) -> None:
        """Stores the agent's container as an image, which must hold these folders. It blocks."""
        for mount in self.api.inspect_container(self.request.id)["Mounts"]:
            if mount["RW"] and any(_overlap(mount["Destination"], folder) for folder in folders):
                raise SandboxError(
                    f"prepare= cannot keep {mount['Destination']}, since an image leaves out volumes. "
                    "Use another workdir=, or setup=."
                )
        self.api.timeout = None  # type: ignore[assignment]
        # Each start sets the variables again, and they may be secrets.
        blank = {"Env": [f"{variable}=" for variable in self.env]}
        self.api.commit(self.request.id, PREPARED, name, conf=blank)

    def mounts(self, pipes: Path | None) -> list[tuple[Path, str]]:
        """The host folders that the agent's container sees, read-only, and where."""
        return [(self.request.shared, SHARED_INSIDE), *([(pipes, PIPES_INSIDE)] if pipes else [])]

    async def wait_until_ready(self, container: str, what: str, *, may_finish: bool = False) -> None:
        """Waits for a container's health check, if it has one. Raises SandboxError if it fails or exits."""
        pause = 0.05
        while True:
            state = (await call(f"inspect {what}", partial(self.api.inspect_container, container)))["State"]
            if may_finish and (state["Status"], state["ExitCode"]) == ("exited", 0):
                return
            if problem := await call(f"inspect {what}", partial(self.problem, container, state)):
                raise SandboxError(f"{what} {problem}")
            if state["Status"] == "running" and state.get("Health", {}).get("Status") != "starting":
                return
            await asyncio.sleep(pause := min(pause * 1.5, 0.3))

    def problem(self, container: str, state: dict[str, Any]) -> str | None:
        """What is wrong with a container in this state, with its last output. It blocks."""
        health = state.get("Health") or {}
        if state["Status"] in ("exited", "dead"):
            cause = f"exited with {state['ExitCode']}"
        elif health.get("Status") == "unhealthy":
            said = "".join(check["Output"] for check in health["Log"][-1:]).strip()[-500:]
            cause = "failed its health check" + (f" ({said})" if said else "")
        else:
            return None
        output = self.api.logs(container, tail=20).decode(errors="replace").strip()[-1500:]
        return f"{cause}. Its last output:\n{output}" if output else f"{cause}."


def _overlap(volume: str, folder: str) -> bool:
    return folder != "/" and (is_under(folder, [volume]) or is_under(volume, [folder]))
