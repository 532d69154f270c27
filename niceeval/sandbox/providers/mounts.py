"""What a bubblewrap sandbox sees of the host's files."""

import functools
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from niceeval.sandbox.errors import SandboxError

SYSTEM = tuple(map(Path, ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")))


def system_arguments() -> Iterator[str]:
    for folder in SYSTEM:
        if folder.is_symlink():
            yield from ("--symlink", os.readlink(folder), str(folder))
        elif folder.exists():
            yield from ("--ro-bind", str(folder), str(folder))
    resolver = Path("/etc/resolv.conf").resolve()  # often a link into /run
    if resolver.exists() and not is_under(resolver, SYSTEM):
        yield from ("--ro-bind", str(resolver), str(resolver))


def is_under(path: str | Path, folders: Iterable[str | Path]) -> bool:
    """Compares text: pathlib would take a good part of a sandbox's start."""
    return f"{path}/".startswith(tuple(os.path.join(folder, "") for folder in folders))


def view_arguments(mounts: Sequence[str], project: Path, blank: Path) -> Iterator[str]:
    """Shows `mounts`, and covers what is private wherever they or the system folders would show it.

    A mount of a private folder itself, or of something in it, is taken as meant. `.env` stays covered.
    """
    for mount in mounts:
        if not os.path.exists(mount):
            raise SandboxError(f"bubblewrap(mounts=) names {mount}, which does not exist.")
        if os.path.realpath(mount) == "/":
            raise SandboxError("bubblewrap(mounts=) cannot show all of /. Name the folders that are needed.")
    shown = {str(folder): str(folder) for folder in SYSTEM} | {m: os.path.realpath(m) for m in mounts}
    own = (project, project / ".env", Path.home(), Path(tempfile.gettempdir()))
    private = [path for path in (*map(os.path.realpath, own), *_closed_in_etc()) if os.path.exists(path)]
    covers = {
        at + secret.removeprefix(real)
        for at, real in shown.items()
        for secret in private
        if secret.startswith(real + "/")
    }.difference(mounts)
    done: list[str] = []
    for place in sorted({*mounts, *covers}):
        if place in mounts:
            yield from ("--ro-bind", place, place)
        elif next((above for above in reversed(done) if place.startswith(above + "/")), "") in covers:
            continue
        else:
            yield from ("--tmpfs", place) if os.path.isdir(place) else ("--ro-bind", str(blank), place)
        done.append(place)
    for place in done:
        if place in covers and os.path.isdir(place):
            yield from ("--remount-ro", place)


@functools.cache
def _closed_in_etc() -> list[str]:
    """What we can read in /etc but others cannot: for root, password hashes and private keys."""

    def walk(folder: str) -> Iterator[str]:
        for entry in os.scandir(folder):
            if entry.is_symlink() or not os.access(entry, os.R_OK):
                continue
            if not entry.stat().st_mode & stat.S_IROTH:
                yield entry.path
            elif entry.is_dir():
                yield from walk(entry.path)

    return list(walk("/etc"))
