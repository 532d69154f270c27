"""The documents of attempts in flight. A page that follows one is sent only what has changed."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

from niceeval.results.flights import FlightReader, list_flights
from niceeval.results.journal import Key
from niceeval.view import documents
from niceeval.view.attempt import Attempts
from niceeval.view.conversation import conversation

_MAX_FOLLOWED = 4
_MAX_VERSIONS = 4


class _Followed:
    def __init__(self, folder: Path, key: Key) -> None:
        self.reader = FlightReader(folder, key)
        self.sent: dict[str, list[documents.Block]] = {}
        """The last few conversations, by version. Each open page has one of them."""


class Flights:
    """Follows the attempts that were asked about last."""

    def __init__(self) -> None:
        self._followed = lru_cache(maxsize=_MAX_FOLLOWED)(_Followed)
        self._lock = threading.Lock()

    def document(self, attempts: Attempts, name: str, since: str = "") -> documents.Flight:
        """Returns what the record of the attempt `name` holds, which is nothing if it is not in flight."""
        folder = attempts.run.folder
        key = next((key for key, _ in list_flights(folder) if flight_name(key) == name), None)
        flight, version, before = None, None, None
        blocks: list[documents.Block] = []
        with self._lock:
            if key and (flight := (followed := self._followed(folder, key)).reader.read()):
                version, before = followed.reader.version, followed.sent.get(since)
                blocks = conversation(flight.evidence)
                followed.sent = dict([*followed.sent.items(), (version, blocks)][-_MAX_VERSIONS:])
        return {
            "result": flight.result if flight else None,
            "tokens": flight.result.usage.total_tokens if flight and flight.result.usage else None,
            "conversation": blocks if before is None else _changes(before, blocks),
            "full": bool(flight and flight.full),
            "stored": not flight and attempts.has(name),
            "version": version,
            "onlyChanges": before is not None,
        }


def flight_name(key: Key) -> str:
    return f"{key[0]}/{key[1]}/a{key[2]}"


def _changes(before: Sequence[Any], now: Sequence[Any]) -> list[Any]:
    """`now`, with None for each part that is as it was, at any depth of `items`."""
    found: list[Any] = []
    for old, new in zip_longest(before[: len(now)], now):
        if old == new:
            found.append(None)
        elif all(isinstance(each, dict) and "items" in each for each in (old, new)):
            found.append(new | {"items": _changes(old["items"], new["items"])})
        else:
            found.append(new)
    return found
