"""The documents of attempts in flight. A page that follows one is sent only what has changed."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

from niceeval.model import AttemptResult
from niceeval.results import Run, layout
from niceeval.results.files import FolderReader
from niceeval.results.flights import FlightReader
from niceeval.results.journal import Key, is_settled, tries_of
from niceeval.results.lost import awaiting_retry, with_earlier_spend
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
        """Returns how the attempt `name` stands, which is nothing if it has not begun or is stored."""
        run, stored = attempts.run, attempts.result(name)
        key = _planned_key(run, name)
        # The record is read first, since a try is stored before its record is deleted.
        with self._lock:
            followed = self._followed(run.folder, key) if key else None
            flight = followed.reader.read() if followed else None
            ended = max(stored, _awaiting_retry(run, key), key=tries_of) if key else stored
            result, version, before = ended, None, None
            blocks: list[documents.Block] = []
            if followed and flight and flight.tries > tries_of(ended):
                result = with_earlier_spend(ended, flight.result)
                version, before = followed.reader.version, followed.sent.get(since)
                blocks = conversation(flight.evidence)
                followed.sent = dict([*followed.sent.items(), (version, blocks)][-_MAX_VERSIONS:])
        # A resumed run stores a lost try as a result, and then tries the attempt again.
        if over := bool(stored and result is stored and (is_settled(stored) or not run.running)):
            result = None
        return {
            "result": result,
            "betweenTries": bool(result and not version),
            "tokens": result.usage.total_tokens if result and result.usage else None,
            "conversation": blocks if before is None else _changes(before, blocks),
            "full": bool(version and flight and flight.full),
            "stored": over,
            "version": version,
            "onlyChanges": before is not None,
        }


def flight_name(key: Key) -> str:
    return f"{key[0]}/{key[1]}/a{key[2]}"


def _planned_key(run: Run, name: str) -> Key | None:
    for plan in run.info.plan:
        found = re.fullmatch(re.escape(plan.id) + "/(.+)/a([1-9][0-9]{0,8})", name, re.DOTALL)
        if found and int(found[2]) <= plan.runs and found[1] in plan.evals:
            return plan.id, found[1], int(found[2])
    return None


def _awaiting_retry(run: Run, key: Key) -> AttemptResult | None:
    file = run.folder / layout.attempt_dir(*key) / layout.TRY_FILE
    safe = os.path.isfile(file) and FolderReader(run.folder).holds(file)
    return awaiting_retry(run.folder, key) if safe else None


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
