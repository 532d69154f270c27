"""The record, in the cache, of a suite's snapshots: what each was made from, and where it is kept."""

import asyncio
import fcntl
import hashlib
import os
import pkgutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from niceeval.model.file_digests import file_digest
from niceeval.sandbox.interface import Snapshots, shared_folder


class Entry(BaseModel):
    name: str
    key: str
    """A hash of the function, the provider and its image."""
    kind: str
    """The class of `Snapshots` that keeps it."""
    files: dict[str, str]
    """The digest of each local file that went into it, by its path from the suite's folder."""
    executable: list[str] = []
    """Those of them that could be run."""


class Catalogue:
    """The snapshots of the suite at `root`. A copy of the suite at `origin` shares those of that one."""

    def __init__(self, root: Path, origin: Path | None = None) -> None:
        self._root, name = root, hashlib.sha256(os.fsencode(origin or root)).hexdigest()[:16]
        self._folder = shared_folder().parent / "prepared" / name

    def entries(self) -> list[Entry]:
        found = []
        for file in sorted(self._folder.glob("*.json")):
            with suppress(OSError, ValidationError):
                found.append(Entry.model_validate_json(file.read_bytes()))
        return found

    async def find(self, key: str, snapshots: Snapshots) -> Entry | None:
        """A snapshot with this key that is still there, and whose files have not changed."""
        for entry in self.entries():
            fresh = (file_digest(self._root / path) == digest for path, digest in entry.files.items())
            same = entry.key == key and all(fresh) and entry.executable == self._executable(entry.files)
            if same and await snapshots.has(entry.name):
                return entry
        return None

    def add(self, name: str, key: str, snapshots: Snapshots, files: dict[str, str]) -> Entry:
        """Lists a snapshot. Do it before saving, so that one which is cut short can still be removed."""
        kind = f"{type(snapshots).__module__}:{type(snapshots).__qualname__}"
        entry = Entry(name=name, key=key, kind=kind, files=files, executable=self._executable(files))
        (self._folder / f"{name}.json").write_text(entry.model_dump_json(), encoding="utf-8")
        return entry

    async def remove(self, entry: Entry) -> None:
        """Removes a snapshot and its entry. Raises SandboxError, and then keeps the entry."""
        await pkgutil.resolve_name(entry.kind)().remove(entry.name)
        (self._folder / f"{entry.name}.json").unlink(missing_ok=True)

    def _executable(self, files: dict[str, str]) -> list[str]:
        return [path for path in files if os.access(self._root / path, os.X_OK)]

    @asynccontextmanager
    async def locked(self, key: str) -> AsyncIterator[None]:
        """Keeps other runs and workers on this machine from making the same snapshot meanwhile."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / f"{key}.lock").open("w") as lock:
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                await asyncio.sleep(0.2)
            yield
