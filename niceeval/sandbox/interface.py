"""What a provider implements. Commands, files and the diff are built on `Sandbox.open_shell`."""

import asyncio
import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path

from niceeval.model.file_digests import file_digest
from niceeval.sandbox.errors import SandboxError


def shared_folder() -> Path:
    """The host folder that sandboxes can read at `$NICEEVAL_SHARED`. It is made if missing."""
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
    """Unique, and safe in the name of a file or container."""
    run_id: str
    project: Path
    """The suite's folder. It holds hidden tests and keys, so the sandbox must not see it."""
    shared: Path
    """To be shown read-only, at the path that `NICEEVAL_SHARED` names inside."""
    on_progress: Callable[[str], None]


@dataclass(frozen=True)
class Shell:
    """The three pipes of a running POSIX `sh`."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader
    close: Callable[[], None] = lambda: None
    """Frees whatever is behind the pipes. Called when both outputs end, or before the sandbox goes."""


class Sandbox(ABC):
    """One running sandbox."""

    workdir: str
    """An existing folder that the sandbox's user can write to, with no symlink in its path."""
    home: str
    """The same, and the value of `HOME`."""
    local_workdir: Path | None = None
    """Where the runner can read the workdir directly, if it can. That makes the diff faster."""

    @abstractmethod
    async def open_shell(self, *, as_root: bool) -> Shell:
        """Starts `sh` with no arguments, in a session of its own.

        What it starts keeps running after it exits, until the sandbox is removed.
        """

    def forward(self, port: int) -> AbstractAsyncContextManager[str]:
        """Gives the `host:port` at which the sandbox reaches that port of the runner's loopback."""
        raise SandboxError(f"{type(self).__name__} cannot forward a port to the runner.")

    def keep(self) -> str:
        """Cancels the removal, and says how to enter the sandbox and how to remove it."""
        raise SandboxError(f"{type(self).__name__} cannot be kept.")


class Provider(ABC):
    """A recipe for sandboxes. Make it a frozen dataclass: it is pickled, and `fingerprint` uses its repr."""

    ignore: tuple[str, ...] = ()
    """Patterns, as in .gitignore, added to those that the diff leaves out."""

    @abstractmethod
    def open(self, request: SandboxRequest) -> AbstractAsyncContextManager[Sandbox]:
        """Starts a sandbox, or raises `SandboxError`. Leaving the block removes it."""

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
        contents = [file_digest(path) for path in self.sources()]
        return hashlib.sha256(ascii((options, contents)).encode()).hexdigest()[:32]
