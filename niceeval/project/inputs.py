"""Notices which of a suite's files some code reads, so that `--cached` knows what a result rests on."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

_IGNORED = {"__pycache__", "site-packages", ".niceeval", ".git"}
_watching: ContextVar[tuple[str, set[str]] | None] = ContextVar("watching", default=None)


@contextmanager
def watch_reads(root: Path) -> Iterator[set[str]]:
    """Collects the files opened and the folders listed in this task and those that it starts."""
    _install()
    paths: set[str] = set()
    token = _watching.set((f"{root}/", paths))
    try:
        yield paths
    finally:
        _watching.reset(token)


@contextmanager
def unwatched() -> Iterator[None]:
    token = _watching.set(None)
    try:
        yield
    finally:
        _watching.reset(token)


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
    root, paths = watching
    path = os.path.abspath(os.fsdecode(arguments[0]))
    if path.startswith(root) and _IGNORED.isdisjoint((relative := path.removeprefix(root)).split("/")):
        paths.add(relative)
