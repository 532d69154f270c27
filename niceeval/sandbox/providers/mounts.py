"""What a bubblewrap sandbox sees of the host's files."""

import functools
import os
import stat
import tempfile
from collections.abc import Iterator, Sequence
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
    if resolver.exists() and not is_system(resolver):
        yield from ("--ro-bind", str(resolver), str(resolver))


def is_system(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in SYSTEM)


def view_arguments(mounts: Sequence[Path], project: Path, blank: Path) -> Iterator[str]:
    """Shows `mounts`, and covers what is private wherever they or the system folders would show it.

    A mount of a private folder itself, or of something in it, is taken as meant. `.env` stays covered.
    """
    for mount in mounts:
        if not mount.exists():
            raise SandboxError(f"bubblewrap(mounts=) names {mount}, which does not exist.")
    shown = {folder: folder for folder in SYSTEM} | {mount: mount.resolve() for mount in mounts}
    private = {project, project / ".env", Path.home(), Path(tempfile.gettempdir()), *_closed_in_etc()}
    steps = [(mount, ["--ro-bind", str(mount), str(mount)]) for mount in mounts]
    for secret in {path.resolve() for path in private if path.exists()}:
        for place in {at / secret.relative_to(real) for at, real in shown.items() if real in secret.parents}:
            if place not in mounts:
                cover = ["--tmpfs"] if secret.is_dir() else ["--ro-bind", str(blank)]
                steps.append((place, [*cover, str(place)]))
    covered: dict[Path, bool] = {}
    for place, arguments in sorted(steps):
        above = next((covered[parent] for parent in place.parents if parent in covered), False)
        if place in mounts or not above:
            covered[place] = place not in mounts
            yield from arguments
    for place, hidden in covered.items():
        if hidden and place.is_dir():
            yield from ("--remount-ro", str(place))


@functools.cache
def _closed_in_etc() -> list[Path]:
    """What we can read in /etc but others cannot: for root, password hashes and private keys."""

    def walk(folder: str) -> Iterator[Path]:
        for entry in os.scandir(folder):
            if entry.is_symlink() or not os.access(entry, os.R_OK):
                continue
            if not entry.stat().st_mode & stat.S_IROTH:
                yield Path(entry)
            elif entry.is_dir():
                yield from walk(entry.path)

    return list(walk("/etc"))
