"""Reads the records of tries in flight, which show their conversations and keep their spend at a kill.

A record is a file of JSON lines in the run's `_live` folder. The first line names the try. Each other line
has an event, a turn or the result so far, and the last line for a turn or the result counts. A try gets a
record only once it has lasted a while, and the record is deleted when the try is stored.
"""

from __future__ import annotations

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field
from pydantic_core import to_json

from niceeval.model import AttemptResult, Evidence, Record, TurnRecord
from niceeval.model.events import Event
from niceeval.results import layout
from niceeval.results.files import FolderReader
from niceeval.results.journal import Key
from niceeval.results.store import replace_file
from niceeval.results.validate import is_plausible

_MAX_HEADER = 1 << 16


class Header(Record):
    """The first line of a record: the attempt, and how many tries it has begun with this one."""

    key: Key
    tries: int
    edition: str = ""
    """It changes whenever the record is written anew, so that a reader knows to start again."""


class _Line(Record):
    event: Event | None = Field(default=None, discriminator="type")
    turn: TurnRecord | None = None
    result: AttemptResult | None = None
    full: bool = False


@dataclass(frozen=True, slots=True)
class Flight:
    """What is known of a try that has not been stored."""

    tries: int
    result: AttemptResult
    """The result that it would have if it were lost now. Its spend is a lower bound."""
    evidence: Evidence
    """Its events and turns."""
    full: bool
    """Whether the record reached its size limit, and so lacks the later events."""

    def files(self) -> dict[str, bytes]:
        """Returns the evidence as the files of a try's folder. A turn that was running is marked as lost."""
        cut = {"status": "lost", "coverage": "partial", "coverage_note": "it did not reach its end"}
        turns = [
            each.model_copy(update=cut) if each.status == "running" else each for each in self.evidence.turns
        ]
        parts = {"events": self.evidence.events, "turns": turns}
        return {
            layout.EVIDENCE_FILES[name]: to_json(part, by_alias=True) for name, part in parts.items() if part
        }


def flight_file(key: Key) -> str:
    """Returns the path of an attempt's record, relative to its run."""
    return f"{layout.LIVE_DIR}/{hashlib.sha256(to_json(key)).hexdigest()[:24]}.jsonl"


def read_flight(folder: Path, key: Key) -> Flight | None:
    """Reads the record of an attempt in the run at `folder`. None if it has none that can be read."""
    return FlightReader(folder, key).read()


class FlightReader:
    """Follows the record of an attempt in the run at `folder`, reading only the lines that are new."""

    def __init__(self, folder: Path, key: Key) -> None:
        self._folder, self._path = folder, folder / flight_file(key)
        self._start(None, 0)

    @property
    def version(self) -> str:
        """Names what has been read."""
        return f"{self._header.edition if self._header else ''}-{self._size}"

    def read(self) -> Flight | None:
        """Returns the whole try as it is now. None if it has no record that can be read."""
        if os.path.isfile(self._path) and FolderReader(self._folder).holds(self._path):
            with suppress(OSError, ValueError), self._path.open("rb") as lines:
                header = Header.model_validate_json(lines.readline(_MAX_HEADER))
                if header != self._header:
                    self._start(header, lines.tell())
                lines.seek(self._size)
                for text in lines:
                    if not text.endswith(b"\n"):
                        break
                    self._size += len(text)
                    with suppress(ValueError):
                        self._add(_Line.model_validate_json(text), header.key)
                evidence = Evidence(events=[*self._events], turns=[*self._turns.values()])
                return Flight(header.tries, self._result, evidence, self._full) if self._result else None
        return None

    def _start(self, header: Header | None, size: int) -> None:
        self._header, self._size, self._full = header, size, False
        self._events: list[Event] = []
        self._turns: dict[int, TurnRecord] = {}
        self._result: AttemptResult | None = None

    def _add(self, line: _Line, key: Key) -> None:
        if line.event:
            self._events.append(line.event)
        elif line.turn:
            self._turns[line.turn.turn] = line.turn
        elif line.result and line.result.key == key and is_plausible(line.result):
            self._result = line.result
        self._full |= line.full


def list_flights(folder: Path) -> Iterator[tuple[Key, int, int]]:
    """Yields the attempt, the try and the size of each record of the run at `folder`, in no order."""
    for path in (folder / layout.LIVE_DIR).glob("[!.]*.jsonl"):
        if os.path.isfile(path) and FolderReader(folder).holds(path):
            with suppress(OSError, ValueError), path.open("rb") as file:
                header = Header.model_validate_json(file.readline(_MAX_HEADER))
                yield header.key, header.tries, path.stat().st_size


class FlightFiles:
    """Writes the records of the run at `folder`. They are an extra, so a failure to write one is ignored."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written: set[Key] = set()

    def add(self, header: Header, lines: bytes, *, anew: bool) -> None:
        path = self._folder / flight_file(header.key)
        try:
            if anew:
                if not self._written:
                    path.parent.mkdir(exist_ok=True)
                header = header.model_copy(update={"edition": secrets.token_hex(4)})
                replace_file(path, to_json(header) + b"\n" + lines)
                self._written.add(header.key)
            elif header.key in self._written:
                with path.open("ab") as file:
                    file.write(lines)
        except OSError:
            if anew:  # The old record may hold a secret.
                self.drop(header.key)

    def drop(self, key: Key) -> None:
        if key in self._written:
            self._written.remove(key)
            with suppress(OSError):
                (self._folder / flight_file(key)).unlink()

    def drop_all(self) -> None:
        shutil.rmtree(self._folder / layout.LIVE_DIR, ignore_errors=True)
