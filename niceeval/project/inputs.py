"""Notices which of a suite's files its code reads, so that `--cached` knows what a result rests on."""

from __future__ import annotations

import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from niceeval.model.file_digests import IGNORED_NAMES, file_digest

_EVENTS = frozenset({"open", "os.scandir", "os.listdir", "exec"})

Reader = Callable[[str], None]
_reader: ContextVar[Reader | None] = ContextVar("reader", default=None)
_watching: list[Inputs] = []


class Inputs:
    """The files that a suite's code has read, by paths from its root.

    A file whose reader is unclear counts for every attempt in flight.
    """

    def __init__(self, root: Path) -> None:
        self.read_by: dict[str, set[str]] = {}
        """For each module, the files that were read while it was on the stack, as the suite loaded."""
        self.ran_for: dict[str, set[str]] = {}
        """For each file that the suite loaded, the modules that this caused to run."""
        self._root = f"{root}/"
        self._loading: str | None = None
        self._late: dict[str, str] = {}
        self._attempts: set[Reader] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Notices reads for the length of the block."""
        _install_audit_hook()
        _watching.append(self)
        try:
            yield
        finally:
            _watching.remove(self)

    @contextmanager
    def loading(self, file: Path) -> Iterator[None]:
        def read(path: str) -> None:
            for frame, _ in traceback.walk_stack(sys._getframe()):
                if module := self._relative(frame.f_code.co_filename):
                    self.read_by.setdefault(module, set()).add(path)

        self._loading = self._relative(file)
        token = _reader.set(read)
        try:
            yield
        finally:
            _reader.reset(token)
            self._loading = None

    @contextmanager
    def attempt(self) -> Iterator[dict[str, str]]:
        """Collects each file's digest as it was when first read, in this task and those that it starts."""
        digests: dict[str, str] = {}

        def read(path: str) -> None:
            if path not in digests:
                digests[path] = ""  # Taking the digest reads the file too.
                digests[path] = file_digest(Path(self._root, path))

        token = _reader.set(read)
        self._attempts.add(read)
        try:
            yield digests
        finally:
            self._attempts.remove(read)
            _reader.reset(token)
            # A module runs once, for the first attempt that imports it.
            digests |= self._late

    def notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Takes an audit event from the hook."""
        if event == "exec":
            self._ran(self._relative(getattr(arguments[0], "co_filename", "")))
        elif (path := self._relative(arguments[0])) is not None:
            writing = event == "open" and arguments[2] & os.O_WRONLY
            # What the import system looks through is no input.
            if not writing and not sys._getframe(2).f_code.co_filename.startswith("<frozen importlib"):
                for read in self._readers():
                    read(path)

    def _ran(self, module: str | None) -> None:
        if module and self._loading:
            self.ran_for.setdefault(self._loading, set()).add(module)
        elif module and self._attempts:
            self._late[module] = file_digest(Path(self._root, module))

    def _readers(self) -> list[Reader]:
        if reader := _reader.get():
            return [reader]
        # `run_in_executor` passes on no context, so its reads count for every attempt in flight.
        pooled = threading.current_thread().name.startswith(("asyncio_", "ThreadPoolExecutor"))
        return list(self._attempts) if pooled else []

    def _relative(self, file: object) -> str | None:
        if not isinstance(file, str | os.PathLike) or os.fsdecode(file).startswith("<"):
            return None
        path = os.path.abspath(os.fsdecode(file))
        relative = path.removeprefix(self._root)
        return relative if relative != path and IGNORED_NAMES.isdisjoint(relative.split("/")) else None


@cache
def _install_audit_hook() -> None:
    """Python cannot remove an audit hook, so there is one for the process, idle while no suite is open."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS:
            for inputs in _watching:
                inputs.notice(event, arguments)

    sys.addaudithook(audit)
