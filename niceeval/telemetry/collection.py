"""One attempt's spans, while they come in."""

from __future__ import annotations

import asyncio
import math
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from niceeval.model import Span, SpanRule
from niceeval.telemetry.conventions import apply_conventions

# Each holds once for plumbing and once for the rest, so that a flood of the one cannot push out the other.
MAX_SPANS = 20_000
MAX_BYTES = 32 << 20
# Seconds without a new span after which a trace that looks whole is taken to be so.
QUIET = 0.2


def now_ms() -> float:
    return time.time() * 1000


@dataclass(slots=True, eq=False)
class Window:
    """A turn's place in time, and the trace context that it was given."""

    turn: int
    start_ms: float = field(default_factory=now_ms)
    end_ms: float = math.inf
    trace_id: str = field(default_factory=lambda: secrets.token_hex(16))
    span_id: str = field(default_factory=lambda: secrets.token_hex(8))

    def holds(self, span: Span) -> bool:
        return self.start_ms <= span.start_ms <= self.end_ms


@dataclass(slots=True)
class _Capacity:
    """How many more spans and bytes a collection may take."""

    spans: int
    bytes: int


class Collection:
    """The spans of one attempt, with the time window of each of its turns."""

    def __init__(self, rules: Sequence[SpanRule]) -> None:
        self._rules = rules
        self._rooms = {plumbing: _Capacity(MAX_SPANS, MAX_BYTES) for plumbing in (True, False)}
        self._spans: dict[tuple[str, str], Span] = {}
        self._arrived = asyncio.Event()
        self._last_arrival = 0.0
        self.windows: dict[str, Window] = {}
        """By trace id, in order of start."""
        self.overflowed = False

    @property
    def spans(self) -> list[Span]:
        return list(self._spans.values())

    def add(self, span: Span, size: int) -> None:
        key = span.trace_id, span.span_id
        if key in self._spans:  # An exporter tried again.
            return
        apply_conventions(span, self._rules)
        room = self._rooms[span.kind == "other"]
        if room.spans == 0 or room.bytes < size:
            self.overflowed = True
            return
        room.spans -= 1
        room.bytes -= size
        span.turn = self._turn_of(span)
        self._spans[key] = span
        self._last_arrival = time.monotonic()
        self._arrived.set()

    def drop_guesses(self) -> None:
        """Keeps only the spans that carry one of the turns' trace ids."""
        self._spans = {key: span for key, span in self._spans.items() if span.trace_id in self.windows}

    async def settle(self, seconds: float) -> None:
        """Waits, for no longer than this, until the trace looks whole and has gone quiet."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    self._arrived.clear()
                    if (rest := self._last_arrival + QUIET - time.monotonic()) > 0:
                        await asyncio.sleep(rest)
                    elif self._looks_whole():
                        return
                    else:
                        await self._arrived.wait()

    def _looks_whole(self) -> bool:
        """Whether the last turn has a span, and no span lacks its parent, which ends after it."""
        last = next(reversed(self.windows.values())).turn
        known = {None, *(span_id for _, span_id in self._spans), *(w.span_id for w in self.windows.values())}
        spans = self._spans.values()
        return any(span.turn == last for span in spans) and all(s.parent_span_id in known for s in spans)

    def _turn_of(self, span: Span) -> int | None:
        if window := self.windows.get(span.trace_id):
            return window.turn
        begun = [window for window in self.windows.values() if window.start_ms <= span.start_ms]
        running = [window for window in begun if window.holds(span)]
        return (running or begun)[-1].turn if begun else None
