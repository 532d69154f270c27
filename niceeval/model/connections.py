"""What a sandbox tried to reach, and was not allowed to."""

from __future__ import annotations

from collections import Counter
from typing import Literal

from niceeval.model.base import Record

MAX_REFUSED = 100

Asker = Literal["agent", "eval"]


class RefusedConnection(Record):
    """The refused attempts to reach one host and port, for one reason."""

    host: str
    port: int
    count: int = 1
    by: Asker = "agent"
    """"eval" for one of the eval's own commands."""
    reason: str = ""


class Refusals:
    """Counts one attempt's refused connections. Past `MAX_REFUSED` kinds, the rest are counted as one."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, int, Asker, str]] = Counter()

    def add(self, host: str, port: int, by: Asker, reason: str) -> None:
        key = (host[:255], port, by, reason[:300])
        if key not in self._counts and len(self._counts) >= MAX_REFUSED:
            key = ("*", 0, by, f"others, beyond the first {MAX_REFUSED}")
        self._counts[key] += 1

    def listed(self) -> tuple[RefusedConnection, ...]:
        return tuple(
            RefusedConnection(host=host, port=port, count=count, by=by, reason=reason)
            for (host, port, by, reason), count in self._counts.items()
        )
