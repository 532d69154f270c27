"""Hashes of local files, for deciding whether a stored result may be reused."""

from __future__ import annotations

import hashlib
import os
import stat
from functools import lru_cache
from pathlib import Path

IGNORED_NAMES = frozenset({"__pycache__", "site-packages", ".niceeval", ".git"})


def file_digest(path: Path) -> str:
    """A hash of a file's content, or of the names in a folder. "absent" if it cannot be read."""
    try:
        if path.is_dir():
            names = sorted(set(os.listdir(path)) - IGNORED_NAMES)
            return hashlib.sha256(ascii(names).encode()).hexdigest()[:16]
        status = path.stat()
        return _content_digest(path, status.st_ctime_ns, status.st_size) if path.is_file() else "special"
    except OSError:
        return "absent"


def copy_digest(path: Path) -> str:
    """`file_digest` for a file that is copied into a sandbox, where it matters whether it can be run."""
    executable = os.path.isfile(path) and path.stat().st_mode & stat.S_IXUSR
    return file_digest(path) + ("+x" if executable else "")


@lru_cache(maxsize=10_000)
def _content_digest(path: Path, changed: int, size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
