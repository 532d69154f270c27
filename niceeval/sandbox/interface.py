"""What a provider implements. Commands, files and the diff are built on `Sandbox.open_shell`."""

import asyncio
import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path

from niceeval.model.file_digests import copy_digest
from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.network import OPEN, Network


def shared_folder() -> Path:
    """The host folder that sandboxes can read at `$NICEEVAL_SHARED`. It is made if missing.

    It is `shared` in `$NICEEVAL_CACHE`, or else in `niceeval` in the user's cache folder.

    Raises:
        SandboxError: The folder cannot be made.
    """
    cache = os.environ.get("NICEEVAL_CACHE") or Path(
        os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "niceeval"
    )
    folder = Path(cache, "shared").absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SandboxError(
            f"cannot make the folder {folder} ({error.strerror}). Set NICEEVAL_CACHE to a writable folder."
        ) from None
    return folder


@dataclass(frozen=True)
class SandboxRequest:
    """What the runner tells a provider about the sandbox that it wants."""

    id: str
    """The sandbox's id: unique, and safe in the name of a file or container."""
    run_id: str
    """The run's id, for labelling the sandbox. It may be empty."""
    project: Path
    """The suite's folder. It holds hidden tests and keys, so the sandbox must not see it."""
    shared: Path
    """The host folder to show read-only, at the path that `NICEEVAL_SHARED` names inside."""
    on_progress: Callable[[str], None]
    """Takes a line of text about a slow step, such as pulling an image."""
    snapshot: str = ""
    """The name of a snapshot to start from. Only a provider that has `snapshots()` is given one."""


@dataclass(frozen=True)
class Shell:
    """The three pipes of a running POSIX `sh`."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader
    close: Callable[[], None] = lambda: None
    """Frees whatever is behind the pipes. Called when both outputs end, or before the sandbox goes."""


class Sandbox(ABC):
    """One running sandbox, as a provider implements it. Only `open_shell` is required."""

    workdir: str
    """An existing folder that the sandbox's user can write to, with no symlink in its path."""
    home: str
    """Another such folder, which is the value of `HOME`."""
    local_workdir: Path | None = None
    """Where the runner can read the workdir directly, if it can. That makes the diff faster."""
    network: Network = OPEN
    """What it may reach. Unless that is open, the runner serves it a proxy, through `forward`."""
    local_hosts: tuple[str, ...] = ()
    """The names that it reaches without that proxy, besides its own loopback."""

    @abstractmethod
    async def open_shell(self, *, as_root: bool) -> Shell:
        """Starts `sh` with no arguments, in a session of its own.

        What it starts keeps running after it exits, until the sandbox is removed.

        Args:
            as_root: Whether to run as root. A sandbox with only one user ignores it.
        """

    def forward(self, port: int) -> AbstractAsyncContextManager[str]:
        """A context manager that gives the `host:port` at which the sandbox reaches the runner's loopback
        `port`.

        The default raises `SandboxError`.
        """
        raise SandboxError(f"{type(self).__name__} cannot forward a port to the runner.")

    async def service(self, name: str, user: str | None = None) -> "Sandbox":
        """One of the services that run with this sandbox, whose shells run as `user` if that is given.

        The default raises `SandboxError`.
        """
        raise SandboxError(f"there is no service {name!r}. Services come from docker(compose=).")

    async def save(self, name: str) -> None:
        """Stores the sandbox's files as a snapshot of its provider's `snapshots()`. It is not used again."""
        raise SandboxError(f"{type(self).__name__} cannot be saved.")

    def keep(self) -> str:
        """Cancels the sandbox's removal, and returns text on how to enter it and how to remove it.

        The default raises `SandboxError`.
        """
        raise SandboxError(f"{type(self).__name__} cannot be kept.")


class Snapshots(ABC):
    """Where a provider keeps the results of `define_eval(prepare=)`."""

    async def base(self, provider: "Provider", request: SandboxRequest) -> str:
        """Text that changes with what a sandbox starts from, beyond the provider's fingerprint."""
        return ""

    @abstractmethod
    async def has(self, name: str) -> bool:
        """Whether the snapshot that `Sandbox.save` stored is still there."""

    @abstractmethod
    async def remove(self, name: str) -> None:
        """Removes a snapshot, if it is there."""


class Provider(ABC):
    """A recipe for sandboxes. Make it a frozen dataclass, since it is pickled and its repr is hashed."""

    ignore: tuple[str, ...] = ()
    """Patterns, as in .gitignore, added to those that the diff leaves out."""

    @abstractmethod
    def open(self, request: SandboxRequest) -> AbstractAsyncContextManager[Sandbox]:
        """A context manager that starts a sandbox, or raises `SandboxError`.

        Leaving it removes the sandbox.
        """

    def given_variables(self) -> dict[str, str]:
        """The variables that the user gave it. Those named like secrets are masked in stored results."""
        return {}

    def snapshots(self) -> Snapshots | None:
        """Where sandboxes are saved. With None, which is the default, `prepare` runs in every attempt."""
        return None

    def sources(self) -> list[Path]:
        """Local files that sandboxes are built from. Results are not reused once these change."""
        return []

    def fingerprint(self, root: Path) -> str:
        """Text that changes whenever the sandboxes would, so that `--cached` reuses no stale result.

        The default covers the provider's repr and the content of its `sources()`. Override it to leave
        out an option that changes no result, or to add something that the repr does not show.

        Args:
            root: The suite's folder. Moving the suite must not change the fingerprint.
        """
        options = repr(self).replace(str(root), "")
        contents = [copy_digest(path) for path in self.sources()]
        return hashlib.sha256(ascii((options, contents)).encode()).hexdigest()[:32]
