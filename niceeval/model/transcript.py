"""An attempt's evidence while it grows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from niceeval.model.events import AgentEvent, Message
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


@dataclass(slots=True)
class Transcript:
    evidence: Evidence = field(default_factory=Evidence)
    turns: list[Exchange] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    received_bytes: int = 0

    def begin_turn(self, record: TurnRecord, open_calls: OpenCalls) -> Exchange:
        turn = Exchange(record, open_calls)
        self.turns.append(turn)
        self.evidence.turns.append(record)
        self.evidence.events.append(
            Message(role="user", text=record.text, session=record.session, turn=record.turn)
        )
        return turn

    def add(self, event: AgentEvent, turn: Exchange | None = None) -> None:
        if len(self.evidence.events) >= MAX_EVENTS:
            raise AttemptError("adapter", f"the attempt has more than {MAX_EVENTS:,} events, the limit")
        self.evidence.events.append(event)
        if turn is not None:
            turn.add(event)

    def receive(self, size: int) -> None:
        self.received_bytes += size
        if self.received_bytes > MAX_RECEIVED_BYTES:
            limit = MAX_RECEIVED_BYTES >> 20
            raise AttemptError("adapter", f"the adapter sent more than {limit} MiB in one attempt, the limit")

    def log(self, source: Literal["eval", "adapter"], text: str) -> None:
        """Keeps the latest lines, since those explain an error."""
        logs = self.evidence.logs
        if len(logs) >= MAX_LOG_LINES:
            del logs[0]
            self.warn(f"only the last {MAX_LOG_LINES:,} log lines are kept")
        logs.append(LogLine(source=source, text=shorten(text, MAX_LOG_LINE)))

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
