"""Packs a task's local folders as one tar archive, to unpack in a sandbox with one command."""

import io
import os
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from niceeval.sandbox.errors import SandboxError

IGNORE_FILE = ".harborignore"
MAX_BYTES = 2**30


def pack(sources: Sequence[Path]) -> bytes:
    """An archive of these files, and of what is in these folders. A later one overwrites an earlier.

    Links are followed, and what an `IGNORE_FILE` names is left out. Raises SandboxError.
    """
    buffer = io.BytesIO()
    try:
        entries = {
            path.relative_to(source if source.is_dir() else source.parent).as_posix(): path
            for source in sources
            for path in (walk(source) if source.is_dir() else [source])
        }
        if sum(path.stat().st_size for path in entries.values()) > MAX_BYTES:
            raise SandboxError(f"{sources[-1]} is over {MAX_BYTES >> 30} GiB. Put its data in the image.")
        with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT, dereference=True) as archive:
            for name, path in entries.items():
                archive.add(path, name, recursive=False, filter=_readable)
    except OSError as error:
        raise SandboxError(f"cannot read {error.filename}: {error.strerror}.") from None
    return buffer.getvalue()


def walk(folder: Path, rules: Sequence[tuple[Path, Any]] = ()) -> Iterator[Path]:
    """The files and folders below a folder that are not ignored, through links. Raises OSError."""
    if (file := folder / IGNORE_FILE).is_file():
        from pathspec import GitIgnoreSpec

        lines = file.read_text("utf-8-sig", "replace").splitlines()
        rules = [*rules, (folder, GitIgnoreSpec.from_lines(lines))]
    for path in sorted(folder.iterdir()):
        if path.name in (IGNORE_FILE, "__pycache__") or _is_ignored(path, rules):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(path)):
            yield path
            yield from walk(path, rules)


def _is_ignored(path: Path, rules: Sequence[tuple[Path, Any]]) -> bool:
    end = "/" if path.is_dir() else ""
    answers = (spec.check_file(f"{path.relative_to(base)}{end}").include for base, spec in reversed(rules))
    return next((answer for answer in answers if answer is not None), False)


def _readable(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry
