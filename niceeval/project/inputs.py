"""Notices which of a suite's files its code reads, so that `--cached` knows what a result rests on."""

from __future__ import annotations

import dis
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from niceeval.model.file_digests import IGNORED_NAMES, file_digest

_EVENTS = frozenset({"open", "os.scandir", "os.listdir", "exec"})
# Outside the suite, only what its own code opens counts, or what these open for it.
_OPENING_FOR_EVALS = ("niceeval.context.", "niceeval.project.datasets.")
_SYSTEM = (
    "/proc/",
    "/sys/",
    "/dev/",
    "/etc/",
    f"{os.path.dirname(os.__file__)}/",
    f"{Path(__file__).parents[1]}/",
)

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
        self._links: dict[str, str] = {}
        """For each linked folder of evals, its real path and its path in the suite."""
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
        for folder in file.parents:
            if (linked := self._relative(folder)) and folder.is_symlink():
                self._links[f"{folder.resolve()}/"] = f"{linked}/"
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
                if any(self._remembers(frame) for frame, _ in traceback.walk_stack(sys._getframe())):
                    self._late[path] = digests[path]

        token = _reader.set(read)
        self._attempts.add(read)
        try:
            yield digests
        finally:
            self._attempts.remove(read)
            _reader.reset(token)
            # A module runs once, for the first attempt that imports it. So does a cached function.
            digests |= self._late
            for path in [each for each in digests if each.startswith("../")]:
                if not os.path.isfile(Path(self._root, path)):
                    del digests[path]  # A temporary file.

    def notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Takes an audit event from the hook."""
        if event == "exec":
            self._ran(self._relative(getattr(arguments[0], "co_filename", "")))
        elif (readers := self._readers()) and (
            path := self._relative(arguments[0]) or self._outside(event, arguments[0], sys._getframe(2))
        ):
            writing = event == "open" and arguments[2] & os.O_WRONLY
            # What the import system looks through is no input.
            if not writing and not sys._getframe(2).f_code.co_filename.startswith("<frozen importlib"):
                for read in readers:
                    read(path)

    def _outside(self, event: str, file: object, opener: FrameType) -> str | None:
        """The path from the root of a file outside the suite, if an eval opened it."""
        if event != "open" or not isinstance(file, str | os.PathLike):
            return None
        for frame, _ in traceback.walk_stack(opener):
            module = frame.f_globals.get("__name__") or ""
            if self._relative(frame.f_code.co_filename) or module.startswith(_OPENING_FOR_EVALS):
                path = os.path.abspath(os.fsdecode(file))
                data = not path.startswith(_SYSTEM) and IGNORED_NAMES.isdisjoint(path.split("/"))
                return os.path.relpath(path, self._root) if data and os.path.isfile(path) else None
            if module.partition(".")[0] not in sys.stdlib_module_names or "importlib" in module:
                break
        return None

    def _remembers(self, frame: FrameType) -> bool:
        """Whether a frame is of the suite's code, and may keep what it reads for later attempts."""
        code = frame.f_code
        cached = hasattr(frame.f_globals.get(code.co_name), "cache_info")
        return bool(self._relative(code.co_filename)) and (
            cached or code.co_name == "<module>" or _sets_a_global(code)
        )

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
        for real, linked in self._links.items() if relative == path else ():
            if path.startswith(real):
                relative = linked + path.removeprefix(real)
        return relative if relative != path and IGNORED_NAMES.isdisjoint(relative.split("/")) else None


@contextmanager
def collect_reads(root: Path) -> Iterator[dict[str, str]]:
    """Collects the digests of the files that this task reads, apart from those of its attempt."""
    digests: dict[str, str] = {}

    def read(path: str) -> None:
        if path not in digests:
            digests[path] = ""  # Taking the digest reads the file too.
            digests[path] = file_digest(root / path)

    token = _reader.set(read)
    try:
        yield digests
    finally:
        _reader.reset(token)
        for path in [each for each in digests if each.startswith("../") and not (root / each).is_file()]:
            del digests[path]  # A temporary file.


def count_as_read(paths: Iterable[str]) -> None:
    """Makes the running attempt rest on files that were read for it earlier."""
    if read := _reader.get():
        for path in paths:
            read(path)


@cache
def _sets_a_global(code: CodeType) -> bool:
    return any(each.opname == "STORE_GLOBAL" for each in dis.get_instructions(code))


@cache
def _install_audit_hook() -> None:
    """Python cannot remove an audit hook, so there is one for the process, idle while no suite is open."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS:
            for inputs in _watching:
                inputs.notice(event, arguments)

    sys.addaudithook(audit)
