"""Notices saved files. It polls, which also works on mounts that send no events."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from niceeval.model import UsageError
from niceeval.project.adapter_sources import is_code
from niceeval.project.walking import ignore_patterns, walk

Stamps = dict[Path, tuple[int, int]]
"""For each file, when it last changed and its size."""

_NOISE = (".log", ".pid", ".tmp", ".pyc", ".swp", ".swo", ".swx", "~", "#", ".DS_Store")


def stamp_folder(folder: Path) -> Stamps:
    """The files below a folder, less its `.niceevalignore` and what editors and logs leave there."""
    ignored = None
    with suppress(UsageError):  # Loading the suite reports it.
        ignored = ignore_patterns(folder)
    return stamp(folder / path for path in walk(folder, ignored) if not path.endswith(_NOISE))


def stamp(files: Iterable[Path]) -> Stamps:
    stamps = {}
    for file in files:
        with suppress(OSError):
            status = os.stat(file)
            stamps[file] = status.st_ctime_ns, status.st_size
    return stamps


def stamp_repository(root: Path) -> Stamps:
    """The code of the git repository around the suite, which an adapter may import."""
    if os.path.exists(root / ".git"):
        return {}
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", ":/"]
    try:
        listed = subprocess.run(command, cwd=root, capture_output=True, timeout=10, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return {}
    outside = (path for path in os.fsdecode(listed).split("\0") if path.startswith("../") and is_code(path))
    return stamp(Path(os.path.normpath(root / path)) for path in outside)


def differing(then: Stamps, now: Stamps) -> set[Path]:
    """The files that were changed, made or deleted."""
    return {path for path, _ in then.items() ^ now.items()}


def drop_bytecode(files: Iterable[Path]) -> None:
    """Python checks bytecode by size and whole seconds, and so can miss the second of two quick edits."""
    for file in (each for each in files if each.suffix == ".py"):
        with suppress(OSError):
            for name in os.listdir(cache := file.parent / "__pycache__"):
                if name.startswith(f"{file.stem}."):
                    os.remove(cache / name)
