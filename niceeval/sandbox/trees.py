"""Two ways to list and read a workdir for the diff: directly, or through the sandbox's shell."""

import asyncio
import errno
import os
import posixpath
import stat
import tarfile
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from shlex import join, quote
from typing import IO, Any, Protocol

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.files import Collector, Files
from niceeval.sandbox.ignores import Ignores
from niceeval.sandbox.providers.local import SHARED_INSIDE

MAX_FILES = 500_000
MAX_DEPTH = 200
MAX_FILE_BYTES = 8 * 2**20

Stamp = tuple[Any, int, int, int]
"""When a file's inode last changed (in any form that sorts), its mode, size and inode number."""

Receiver = Callable[[str, bytes], None]

_TOO_MANY = (
    f"cannot take the diff: the workdir has over {MAX_FILES:,} files, or folders over {MAX_DEPTH} deep. "
    "Leave some out with the sandbox's ignore=."
)
# What the diff leaves out where the workdir is /.
_SYSTEM = (
    *("/proc", "/sys", "/dev", "/run", "/tmp", "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/var/cache", "/var/lib", "/var/log"),
)
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
# A file that vanished makes tar fail, and that is no error. Having no tar is.
_HAS_TAR = "command -v tar >/dev/null || { echo the sandbox has no tar. >&2; exit 1; }"


class Tree(Protocol):
    """A workdir that the diff can list and read."""

    async def scan(self) -> dict[str, Stamp]:
        """Every file and symlink outside ignored folders."""

    async def read(self, paths: Sequence[str], receive: Receiver) -> None:
        """Gives each file's bytes, or a symlink's target. Skips what cannot be read."""


@contextmanager
def _folder(name: str | Path, parent: int | None = None) -> Iterator[int]:
    descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


class LocalTree:
    """A workdir on the runner's disk, walked by open folders so that a swapped-in symlink leads nowhere."""

    def __init__(self, root: Path, ignores: Ignores) -> None:
        self._root, self._ignores = root, ignores

    async def scan(self) -> dict[str, Stamp]:
        found: dict[str, Stamp] = {}
        await asyncio.to_thread(self._scan, self._root, None, "", found)
        if len(found) > MAX_FILES:
            raise SandboxError(_TOO_MANY)
        return found

    def _scan(self, name: str | Path, parent: int | None, prefix: str, found: dict[str, Stamp]) -> None:
        if len(found) > MAX_FILES or prefix.count("/") > MAX_DEPTH:
            raise SandboxError(_TOO_MANY)
        try:
            with _folder(name, parent) as folder:
                for child in os.listdir(folder):
                    try:
                        info = os.lstat(child, dir_fd=folder)
                    except FileNotFoundError:
                        continue
                    mode = info.st_mode
                    if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                        found[prefix + child] = (info.st_ctime_ns, mode, info.st_size, info.st_ino)
                    elif stat.S_ISDIR(mode) and not self._ignores.match(f"{prefix}{child}/"):
                        self._scan(child, folder, f"{prefix}{child}/", found)
        except OSError as error:
            if error.errno not in _GONE:
                raise SandboxError(
                    f"cannot take the diff of {prefix or 'the workdir'} ({error.strerror}). "
                    "If it does not matter, leave it out with the sandbox's ignore=."
                ) from None

    async def read(self, paths: Sequence[str], receive: Receiver) -> None:
        by_folder = defaultdict(list)
        for path in paths:
            folder, _, name = path.rpartition("/")
            by_folder[folder].append((name, path))

        def read_all() -> None:
            for folder, files in by_folder.items():
                for path, data in self._read([self._root, *filter(None, folder.split("/"))], None, files):
                    receive(path, data)

        await asyncio.to_thread(read_all)

    def _read(
        self, steps: list[str | Path], parent: int | None, files: list[tuple[str, str]]
    ) -> Iterator[tuple[str, bytes]]:
        try:
            with _folder(steps[0], parent) as folder:
                if steps[1:]:
                    yield from self._read(steps[1:], folder, files)
                    return
                for name, path in files:
                    if (data := _read_file(name, folder)) is not None:
                        yield path, data
        except OSError:
            return


def _read_file(name: str, folder: int) -> bytes | None:
    try:
        try:
            file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        except OSError:
            return os.readlink(os.fsencode(name), dir_fd=folder)
        try:
            data = os.read(file, 65536)
            if len(data) == 65536:
                data += os.read(file, MAX_FILE_BYTES)
            return data if len(data) <= MAX_FILE_BYTES else None
        finally:
            os.close(file)
    except OSError:
        return None


class ShellTree:
    """A workdir read through the sandbox's shell. It needs `find`, `stat` and `tar`, from GNU or BusyBox."""

    def __init__(self, workdir: str, home: str, files: Files, ignores: Ignores) -> None:
        self._workdir, self._files, self._ignores = workdir, files, ignores
        self._skipped = [*_SYSTEM, SHARED_INSIDE, home] if workdir == "/" else []

    async def scan(self) -> dict[str, Stamp]:
        prunes = "".join(f"-type d -name {quote(name)} -prune -o " for name in self._ignores.folder_names)
        prunes += "".join(f"-path {quote(f'.{folder}')} -prune -o " for folder in self._skipped)
        # No path holds "//", so that ends a record. A file may vanish under find, hence the retries.
        find = rf"TZ=UTC0 find . {prunes}\( -type f -o -type l \) -exec stat -c '%z|%f|%s|%i|%n//' {{}} +"
        script = f"""cd {quote(self._workdir)} || exit 0
            for try in 1 2 3 4 5; do echo again//; {find} && exit; done"""
        listing = Collector(MAX_FILES * 400, _TOO_MANY)
        await self._files.script("take the diff", script, listing, as_root=True)
        found: dict[str, Stamp] = {}
        for record in os.fsdecode(listing.value()).split("//\n")[:-1]:
            if record == "again":
                found.clear()
                continue
            changed, mode, size, inode, path = record.split("|", 4)
            found[path.removeprefix("./")] = (changed, int(mode, 16), int(size), int(inode))
        if len(found) > MAX_FILES:
            raise SandboxError(_TOO_MANY)
        return found

    async def read(self, paths: Sequence[str], receive: Receiver) -> None:
        batches = (join(f"./{path}" for path in paths[at : at + 200]) for at in range(0, len(paths), 200))
        script = "".join(f"tar -cf - -C {quote(self._workdir)} {batch}\n" for batch in batches)
        with tempfile.TemporaryFile() as archives:
            sink = Collector(16 * 2**30, "cannot take the diff: the workdir holds over 16 GiB.", archives)
            await self._files.script("take the diff", script + _HAS_TAR, sink, as_root=True)
            await asyncio.to_thread(_unpack, archives, set(paths), receive)


def _unpack(archives: IO[bytes], wanted: set[str], receive: Receiver) -> None:
    archives.seek(0)
    try:
        with tarfile.open(fileobj=archives, mode="r:", ignore_zeros=True) as archive:
            for entry in archive:
                path = posixpath.normpath(entry.name)
                if path not in wanted:
                    continue
                if entry.issym():
                    receive(path, os.fsencode(entry.linkname))
                elif entry.size <= MAX_FILE_BYTES and (file := archive.extractfile(entry)):
                    receive(path, file.read())
    except tarfile.TarError as error:
        raise SandboxError(
            f"cannot take the diff: the sandbox's tar gave a broken archive ({error})."
        ) from None
