"""Writes a run's folder."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import os
import secrets
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_json

from niceeval.model import AttemptResult, UsageError
from niceeval.model.base import stored_json
from niceeval.model.events import now
from niceeval.results.layout import ATTEMPTS_FILE, JOURNAL_FILE


def is_running(folder: Path) -> bool:
    """Whether a live process holds the run. The lock goes with the process, however that ends."""
    try:
        with (folder / ATTEMPTS_FILE).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return False
    return False


def replace_file(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Writes a file atomically: readers see the old content or the new, never a part."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def make_results_folder(results: Path) -> None:
    """Makes the folder if it is absent, and keeps it out of git."""
    results.mkdir(exist_ok=True)
    if not (results / ".gitignore").exists():
        (results / ".gitignore").write_text("*\n")


class RunStore:
    """Holds a run open for writing. Every method may raise OSError."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._journal: int | None = None
        self._lines = os.open(folder / ATTEMPTS_FILE, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            fcntl.flock(self._lines, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lines)
            raise UsageError(f"Run {folder.name} is still going on. Wait for it, or stop it first.") from None
        # A killed run may end in a torn line, which must not swallow the next.
        self._size = (folder / ATTEMPTS_FILE).read_bytes().rfind(b"\n") + 1
        os.ftruncate(self._lines, self._size)

    @classmethod
    def create(cls, results: Path) -> RunStore:
        make_results_folder(results)
        time = now()
        folder = results / f"{time:%Y%m%dT%H%M%S}{time.microsecond // 1000:03}Z-{secrets.token_hex(3)}"
        folder.mkdir()
        return cls(folder)

    @property
    def size(self) -> int:
        """The length of `attempts.jsonl` in bytes."""
        return self._size

    def write(self, name: str, content: BaseModel | Mapping[str, object]) -> None:
        replace_file(self.folder / name, stored_json(content))

    def write_pieces(self, name: str, pieces: Iterable[bytes]) -> None:
        replace_file(self.folder / name, pieces)

    def write_files(self, folder: str, files: Mapping[str, bytes]) -> None:
        made = None
        for name, data in files.items():
            path = f"{self.folder}/{folder}/{name}"
            parent = path.rpartition("/")[0]
            if parent != made:
                os.makedirs(parent, exist_ok=True)
                made = parent
            # A file object would make twice as many system calls.
            file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
            try:
                _write_all(file, data)
            finally:
                os.close(file)

    def set_aside(self, folder: str, least: int = 1) -> None:
        """Moves what the folder holds into `try<n>/`, for the first free n from `least`."""
        home = self.folder / folder
        if loose := [path for path in home.glob("*") if not path.name.startswith("try")]:
            aside = next(path for n in itertools.count(least) if not (path := home / f"try{n}").exists())
            aside.mkdir()
            for path in loose:
                path.rename(aside / path.name)

    def copy(self, source: Path, folder: str) -> None:
        if source.is_dir():
            shutil.copytree(source, self.folder / folder, symlinks=True, dirs_exist_ok=True)

    def append(self, result: AttemptResult) -> None:
        line = to_json(result, by_alias=True) + b"\n"
        try:
            _write_all(self._lines, line)
        except OSError:
            os.ftruncate(self._lines, self._size)
            raise
        self._size += len(line)

    def note_tries(self, key: tuple[str, str, int], tries: int) -> None:
        """Adds to the journal how many tries an attempt has begun."""
        if self._journal is None:
            self._journal = os.open(self.folder / JOURNAL_FILE, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        # The line break comes first, so that a torn line does not swallow this one.
        _write_all(self._journal, b"\n" + to_json([*key, tries]))

    def drop_journal(self) -> None:
        (self.folder / JOURNAL_FILE).unlink(missing_ok=True)

    def close(self) -> None:
        if self._journal is not None:
            os.close(self._journal)
        with contextlib.suppress(OSError):
            os.fsync(self._lines)
        os.close(self._lines)


def _write_all(file: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(file, rest) :]
