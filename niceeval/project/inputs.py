"""Notices which of a suite's files some code reads, so that `--cached` knows what a result rests on."""

from __future__ import annotations

import hashlib
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

_IGNORED = {"__pycache__", "site-packages", ".niceeval", ".git"}
_watching: ContextVar[tuple[str, Callable[[str], None]] | None] = ContextVar("watching", default=None)


@contextmanager
def watch_reads(root: Path, on_read: Callable[[str], None]) -> Iterator[None]:
    """Tells of the files opened and the folders listed in this task and those that it starts."""
    _install()
    token = _watching.set((f"{root}/", on_read))
    try:
        yield
    finally:
        _watching.reset(token)


def loading_module() -> Path | None:
    """The file whose top level is running now."""
    frames = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
    return next((Path(code.co_filename) for code in frames if code.co_name == "<module>"), None)


def file_digest(path: Path) -> str:
    """Of a file's content, or of the names in a folder."""
    try:
        if path.is_dir():
            return _digest_of(ascii(sorted(set(os.listdir(path)) - _IGNORED)).encode())
        status = path.stat()
        return _content_digest(path, status.st_ctime_ns, status.st_size) if path.is_file() else "special"
    except OSError:
        return "absent"


@lru_cache(maxsize=10_000)
def _content_digest(path: Path, changed: int, size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@cache
def _install() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.scandir", "os.listdir") or (watching := _watching.get()) is None:
        return
    if not isinstance(arguments[0], str | os.PathLike):
        return
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        return
    # What the import system looks through is no input, and imported code is followed from the source.
    if sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
        return
    root, on_read = watching
    path = os.path.abspath(os.fsdecode(arguments[0]))
    if path.startswith(root) and _IGNORED.isdisjoint((relative := path.removeprefix(root)).split("/")):
        on_read(relative)
