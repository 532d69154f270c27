"""An attempt's evidence while it grows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from niceeval.model.events import AgentEvent, Event, Message
from niceeval.model.evidence import Evidence, LogLine
from niceeval.model.outcomes import ErrorKind
from niceeval.model.text import shorten
from niceeval.model.turns import Exchange, OpenCalls, TurnRecord

MAX_EVENTS = 250_000
MAX_RECEIVED_BYTES = 512 << 20
MAX_LOG_LINES = 2_000
MAX_LOG_LINE = 16_000


class AttemptError(Exception):
    """Something other than the agent's conduct went wrong, so the attempt is errored."""

    def __init__(
        self, kind: ErrorKind, message: str, *, stack: str = "", retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.stack = stack
        self.retry_after = retry_after
        """Seconds to wait at least before a fresh start, or None if one is not allowed."""


class Subscriber:
    """Hears of evidence as it arrives, before it is masked. Each call must return at once."""

    def on_turn_start(self, turn: Exchange) -> None: ...
    def on_event(self, event: Event) -> None: ...
    def on_turn_end(self, turn: Exchange) -> None: ...
    def on_log(self, source: str, text: str) -> None: ...
    def on_warning(self, text: str) -> None: ...


@dataclass(slots=True)
class Transcript:
    """The evidence of one try, which subscribers can follow as it grows."""

    evidence: Evidence = field(default_factory=Evidence)
    turns: list[Exchange] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    received_bytes: int = 0
    subscribers: list[Subscriber] = field(default_factory=list)

    def begin_turn(self, record: TurnRecord, open_calls: OpenCalls) -> Exchange:
        turn = Exchange(record, open_calls)
        self.turns.append(turn)
        self.evidence.turns.append(record)
        self.evidence.events.append(
            Message(role="user", text=record.text, session=record.session, turn=record.turn)
        )
        for subscriber in self.subscribers:
            subscriber.on_turn_start(turn)
        return turn

    def end_turn(self, turn: Exchange) -> None:
        """Closes a turn however it ended. One that still runs is marked as lost."""
        if turn.record.status == "running":
            turn.record.status = "lost"
            turn.record.mark_partial("it did not reach its end")
        for subscriber in self.subscribers:
            subscriber.on_turn_end(turn)

    def add(self, event: AgentEvent, turn: Exchange | None = None) -> None:
        if len(self.evidence.events) >= MAX_EVENTS:
            raise AttemptError("adapter", f"the attempt has more than {MAX_EVENTS:,} events, the limit")
        if turn is not None:
            turn.add(event)
        self.append(event)

    def append(self, event: Event) -> None:
        """Stores an event that belongs to no turn, such as a command of the eval's."""
        self.evidence.events.append(event)
        for subscriber in self.subscribers:
            subscriber.on_event(event)

    def receive(self, size: int) -> None:
        """Counts bytes from the adapter against the attempt's limit."""
        self.received_bytes += size
        if self.received_bytes > MAX_RECEIVED_BYTES:
            limit = MAX_RECEIVED_BYTES >> 20
            raise AttemptError("adapter", f"the adapter sent more than {limit} MiB in one attempt, the limit")

    def log(self, source: Literal["eval", "adapter"], text: str) -> None:
        """Adds a log line. Only the latest are kept, since those explain an error."""
        logs = self.evidence.logs
        if len(logs) >= MAX_LOG_LINES:
            del logs[0]
            self.warn(f"only the last {MAX_LOG_LINES:,} log lines are kept")
        logs.append(LogLine(source=source, text=shorten(text, MAX_LOG_LINE)))
        for subscriber in self.subscribers:
            subscriber.on_log(source, text)

    def attach(self, name: str, data: bytes) -> None:
        self.evidence.artifacts.setdefault(name, bytearray()).extend(data)

    def release(self) -> None:
        """Frees the evidence now, though a cycle may keep the attempt's objects until the next collection."""
        for turn in self.turns:
            turn.events, turn.tool_calls, turn.subagents, turn.record.data = [], {}, {}, None
            turn.open_calls.tools.clear()
        self.evidence = Evidence()

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            for subscriber in self.subscribers:
                subscriber.on_warning(text)
