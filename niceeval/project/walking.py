"""Lists a suite's own files, through links to folders and past what tools leave there."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from niceeval.model import UsageError
from niceeval.model.file_digests import IGNORED_NAMES

IGNORE_FILE = ".niceevalignore"

_CLUTTER = IGNORED_NAMES | {"node_modules", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".gradle", ".hg"}
# A folder that holds one of these is a Python environment, or a build's cache such as Cargo's `target`.
_SIGNS_OF_CLUTTER = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}


def walk(root: Path, ignored: GitIgnoreSpec | None = None, *, hidden: bool = True) -> Iterator[str]:
    """The files below `root`, by paths from it. A link back to a folder above itself is not followed."""
    real = Path(os.path.realpath(root))
    folders: list[tuple[str, tuple[Path, ...]]] = [("", (real,))]
    for prefix, above in folders:
        entries = []
        with suppress(OSError), os.scandir(root / prefix) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        if prefix and not _SIGNS_OF_CLUTTER.isdisjoint(entry.name for entry in entries):
            continue
        for entry in entries:
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            path = prefix + entry.name + "/" * is_folder
            if entry.name in _CLUTTER or (entry.name.startswith(".") and not hidden):
                continue
            if ignored and ignored.match_file(path):
                continue
            if not is_folder:
                yield path
            elif not entry.is_symlink():
                folders.append((path, (*above, above[-1] / entry.name)))
            else:
                target = Path(os.path.realpath(entry))
                if not any(folder.is_relative_to(target) for folder in above):
                    folders.append((path, (*above, target)))


def ignore_patterns(root: Path) -> GitIgnoreSpec:
    """The patterns of the suite's `.niceevalignore`. Raises UsageError if it cannot be read."""
    file = root / IGNORE_FILE
    try:
        return GitIgnoreSpec.from_lines(file.read_text("utf-8-sig").splitlines() if file.exists() else ())
    except UnicodeDecodeError:
        raise UsageError(f"{IGNORE_FILE} cannot be read. Save it as UTF-8.") from None
    except ValueError as error:
        raise UsageError(f"{IGNORE_FILE} takes patterns as in .gitignore: {error}") from None
