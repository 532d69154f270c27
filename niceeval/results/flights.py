"""Reads the records of tries in flight, which show their conversations and keep their spend at a kill.

A record is a file of JSON lines in the run's `_live` folder. The first line names the try. Each other line
has an event, a turn or the result so far, and the last line for a turn or the result counts. A try gets a
record only once it has lasted a while, and the record is deleted when the try is stored.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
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
    path = folder / flight_file(key)
    if os.path.isfile(path) and FolderReader(folder).holds(path):
        with suppress(OSError, ValueError), path.open("rb") as lines:
            return _fold(Header.model_validate_json(lines.readline(_MAX_HEADER)), lines)
    return None


def list_flights(folder: Path) -> Iterator[tuple[Key, int]]:
    """Yields the attempt and the size of each record of the run at `folder`, in no order."""
    for path in (folder / layout.LIVE_DIR).glob("[!.]*.jsonl"):
        if os.path.isfile(path) and FolderReader(folder).holds(path):
            with suppress(OSError, ValueError), path.open("rb") as file:
                yield Header.model_validate_json(file.readline(_MAX_HEADER)).key, path.stat().st_size


def _fold(header: Header, lines: Iterable[bytes]) -> Flight | None:
    events: list[Event] = []
    turns: dict[int, TurnRecord] = {}
    result, full = None, False
    for text in lines:
        with suppress(ValueError):  # The last line may be half written.
            line = _Line.model_validate_json(text)
            if line.event:
                events.append(line.event)
            elif line.turn:
                turns[line.turn.turn] = line.turn
            elif line.result and line.result.key == header.key and is_plausible(line.result):
                result = line.result
            full |= line.full
    evidence = Evidence(events=events, turns=list(turns.values()))
    return Flight(header.tries, result, evidence, full) if result else None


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
