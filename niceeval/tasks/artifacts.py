"""Takes files out of a task's containers: to store them, and for a verifier that has its own container."""

from __future__ import annotations

import io
import posixpath
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from shlex import join, quote

from niceeval.model import Transcript
from niceeval.model.text import repair
from niceeval.sandbox import OutputTooLarge, SandboxError, Workspace
from niceeval.sandbox.files import Collector, pieces

MAX_BYTES = 256 * 2**20
MAX_STORED_FILES = 1000


@dataclass(frozen=True)
class Collected:
    """A file or a folder from a container, as a tar archive of the folder that holds it."""

    path: str
    archive: bytes
    exclude: tuple[str, ...] = ()

    @classmethod
    async def take(cls, workspace: Workspace, path: str, exclude: Sequence[str] = ()) -> Collected | None:
        """Copies a path, or returns None if it is missing. Raises OutputTooLarge past the limit."""
        path = workspace.files.absolute(path)
        folder, name = posixpath.split(path)
        sink = Collector(MAX_BYTES, f"the artifact {path} is over the limit of {MAX_BYTES >> 20} MiB")
        # BusyBox's tar may lack --exclude. Any tar fails for a file that changes as it reads, as a log does.
        script = f"""[ -e {quote(path)} ] || exit 0
            set -- {join(f"--exclude={each}" for each in exclude)}
            [ $# = 0 ] || tar --help 2>&1 | grep -q -e --exclude || set --
            [ -d {quote(path)} ] || set -- -h
            tar -cf - "$@" -C {quote(folder)} {quote(f"./{name}")} || true"""
        await workspace.files.script(f"collect {path}", script, sink, as_root=True)
        return cls(path, archive, tuple(exclude)) if (archive := sink.value()) else None

    def store(self, transcript: Transcript, name: str) -> None:
        """Attaches each file to the attempt, with `name` in place of the path."""
        files = [(entry, data) for entry, data in self._entries() if entry.isfile() and data]
        for entry, data in files[:MAX_STORED_FILES]:
            below = entry.name.partition("/")[2]
            transcript.attach(repair(f"{name}/{below}".strip("/")), data)
        if len(files) > MAX_STORED_FILES:
            transcript.warn(f"Of the {len(files):,} files in {self.path}, {MAX_STORED_FILES:,} were stored.")

    async def restore(self, workspace: Workspace) -> None:
        """Puts it at the same path in another container, in place of what is there."""
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
            for entry, data in self._entries():
                archive.addfile(entry, io.BytesIO(data))
        buffer.seek(0)
        path, folder = quote(self.path), quote(posixpath.dirname(self.path))
        script = f"""set -e; mkdir -p {folder}
            if [ -d {path} ]; then rm -rf {path}/* {path}/.[!.]* {path}/..?*; fi
            tar -xomf - -C {folder}
            if [ -d {path} ]; then chmod 777 {path}; fi"""
        await workspace.files.script(f"restore {self.path}", script, input=pieces(buffer), as_root=True)

    def _is_excluded(self, parts: list[str]) -> bool:
        """As tar does, a pattern matches a path's end, or that of a folder above it."""
        runs = ["/".join(parts[start:end]) for end in range(len(parts) + 1) for start in range(end)]
        return any(fnmatchcase(run, each.removeprefix("./")) for each in self.exclude for run in runs)

    def _entries(self) -> list[tuple[tarfile.TarInfo, bytes]]:
        """The plain files, folders and links that stay inside. The agent may have replaced `tar`."""
        top, links, room = posixpath.basename(self.path), set[str](), MAX_BYTES
        entries = []
        try:
            with tarfile.open(fileobj=io.BytesIO(self.archive), mode="r:") as archive:
                for given in archive:
                    entry = tarfile.TarInfo(posixpath.normpath(given.name))
                    parts = entry.name.split("/")
                    if parts[0] != top or any("/".join(parts[:n]) in links for n in range(len(parts) + 1)):
                        continue
                    if self.exclude and self._is_excluded(parts[1:]):
                        continue
                    entry.mode, data = 0o755 if given.mode & 0o100 else 0o644, b""
                    if given.isdir():
                        entry.type = tarfile.DIRTYPE
                    elif given.issym() and _stays_inside(given.linkname, len(parts) - 2):
                        entry.type, entry.linkname = tarfile.SYMTYPE, given.linkname
                        links.add(entry.name)
                    elif (given.isfile() or given.islnk()) and (file := archive.extractfile(given)):
                        data = file.read(room + 1)
                        entry.size, room = len(data), room - len(data)
                    else:
                        continue
                    if room < 0:
                        raise OutputTooLarge(f"the artifact {self.path} is over {MAX_BYTES >> 20} MiB")
                    entries.append((entry, data))
        except (tarfile.TarError, KeyError) as error:
            raise SandboxError(f"the artifact {self.path} cannot be read: {error}") from None
        return entries


def _stays_inside(target: str, depth: int) -> bool:
    """Whether a link that lies `depth` folders below the top leads nowhere above it."""
    parts = target.split("/")
    ups = parts.count("..")
    return bool(parts[0]) and ups <= depth and ".." not in parts[ups:]
