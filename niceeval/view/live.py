"""The pulse, by which an open page follows what is going on."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path

from niceeval.results import layout
from niceeval.results.attempt_lines import AttemptLines
from niceeval.results.files import FolderReader
from niceeval.results.flights import list_flights
from niceeval.results.journal import Key, is_settled
from niceeval.results.outline import read_outline
from niceeval.view import documents
from niceeval.view.cached_run import change_stamp
from niceeval.view.flights import flight_name

_LATEST = 5


class Pulses:
    """Tells how each run stands. A page asks every second, so this reads only the results that are new."""

    def __init__(self, results: Path, only: Collection[str] | None) -> None:
        self._results, self._only = results, only
        self._followed: dict[tuple[Path, object], _Progress] = {}
        self._lock = threading.Lock()

    def document(self) -> documents.Pulse:
        folders = sorted((path.parent for path in self._results.glob(f"*/{layout.RUN_FILE}")), reverse=True)
        stamps = {
            each: change_stamp(each) for each in folders if self._only is None or each.name in self._only
        }
        files = FolderReader(self._results)
        running = [
            (each, stamp.info) for each, stamp in stamps.items() if stamp.running and files.holds(each)
        ]
        with self._lock:
            self._followed = {key: self._followed.get(key) or _Progress(key[0]) for key in running}
            return {
                "stamps": {each.name: " ".join(map(str, stamp)) for each, stamp in stamps.items()},
                "running": [each.document() for each in self._followed.values()],
            }


class _Progress:
    """Follows the results of a run that is going on."""

    def __init__(self, folder: Path) -> None:
        outline = read_outline(folder)
        self._folder, self._size = folder, 0
        self._planned = sum(len(each.evals) * each.runs for each in outline.plan) if outline else 0
        self._outcomes: dict[Key, str] = {}

    def document(self) -> documents.Progress:
        with suppress(OSError):
            added = AttemptLines(size=self._size).extended(self._folder / layout.ATTEMPTS_FILE, growing=True)
            self._size = added.size
            self._outcomes |= {each.key: each.outcome for each in added.attempts if is_settled(each)}
        return {
            "run": self._folder.name,
            "planned": self._planned,
            "outcomes": Counter(self._outcomes.values()),
            "latest": [
                (flight_name(key), outcome)
                for key, outcome in islice(reversed(self._outcomes.items()), _LATEST)
            ],
            "flights": [(flight_name(key), n, size) for key, n, size in sorted(list_flights(self._folder))],
        }
