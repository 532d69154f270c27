"""The suite's files, as they travel to a node."""

from __future__ import annotations

import io
import os
import tarfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from niceeval.model import UsageError
from niceeval.project.walking import IGNORE_FILE, ignore_patterns

MAX_BYTES = 250 << 20
MAX_FILES = 100_000

_CLUTTER = ("/.git", ".niceeval", "__pycache__/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/")
_KEYS = (".env", ".env.*", "!.env.example", ".envrc", ".netrc", ".npmrc", ".pypirc", ".aws/", ".ssh/")
_KEY_FILES = ("*.key", "*.p12", "*.pfx", "id_rsa", "id_ecdsa", "id_ed25519")


@dataclass(frozen=True, slots=True)
class Bundle:
    archive: bytes
    withheld: list[str]
    """What was left behind because it may hold a key, without the user having asked."""


def pack(root: Path) -> Bundle:
    """Raises UsageError for a suite that is too large, or a file that cannot be read."""
    withheld: list[str] = []
    buffer = io.BytesIO()
    try:
        names = _within_limits(root, _choose(root, withheld))
        with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
            for name in names:
                entry = archive.gettarinfo(root / name, name)
                if entry and entry.isfile():
                    with (root / name).open("rb") as file:
                        archive.addfile(entry, file)
                elif entry and not entry.isdev():
                    entry.linkname = _target(root, name) if entry.issym() else entry.linkname
                    archive.addfile(entry)
    except OSError as error:
        raise UsageError(
            f"{error.filename} cannot be sent to the cluster: {error.strerror}. Name it in {IGNORE_FILE}."
        ) from None
    return Bundle(buffer.getvalue(), withheld)


def unpack(archive: bytes, root: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        # The archive is the runner's own, and the stricter filters would change modes and links.
        files.extraction_filter = lambda entry, _: entry
        files.extractall(root)


def _choose(root: Path, withheld: list[str]) -> Iterator[str]:
    own = ignore_patterns(root)
    clutter, keys = GitIgnoreSpec.from_lines(_CLUTTER), GitIgnoreSpec.from_lines([*_KEYS, *_KEY_FILES])
    folders = [root]
    for folder in folders:
        for entry in sorted(folder.iterdir()):
            name, is_folder = entry.relative_to(root).as_posix(), entry.is_dir() and not entry.is_symlink()
            path = f"{name}/" if is_folder else name
            ignored = own.check_file(path).include
            if ignored is None and (keys.match_file(path) or _is_private_pem(entry)):
                withheld.append(name)
                continue
            if ignored is None:
                ignored = clutter.match_file(path) or (is_folder and _is_environment(entry))
            if not ignored:
                folders += [entry] if is_folder else []
                yield name


def _is_private_pem(file: Path) -> bool:
    return file.suffix == ".pem" and file.is_file() and b"PRIVATE KEY-----" in file.read_bytes()


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _within_limits(root: Path, names: Iterator[str]) -> list[str]:
    chosen, total = [], 0
    sizes: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for name in names:
        chosen.append(name)
        top, size = name.partition("/")[0], (root / name).lstat().st_size
        total += size
        sizes[top] += size
        counts[top] += 1
        if total > MAX_BYTES or len(chosen) > MAX_FILES:
            limit, shares = (
                (f"{MAX_BYTES >> 20} MiB", sizes) if total > MAX_BYTES else (f"{MAX_FILES:,} files", counts)
            )
            raise UsageError(
                f"--executor ray sends the suite's folder to each node, and it holds over {limit}, "
                f"most of all in {shares.most_common(1)[0][0]}. Name what they do not need in {IGNORE_FILE}."
            )
    return chosen


def _target(root: Path, link: str) -> str:
    """A link within the suite leads into the copy. One that leads out keeps its aim, and carries nothing."""
    folder = (root / link).parent
    target = Path(os.path.normpath(folder / os.readlink(root / link)))
    return os.path.relpath(target, folder) if target.is_relative_to(root) else str(target)
