"""An attempt's evidence while it grows."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

from niceeval.model.events import AgentEvent, Event, Message
from niceeval.model.evidence import Answer, Evidence, LogLine, Question
from niceeval.model.folds import Track
from niceeval.model.outcomes import ErrorKind
from niceeval.model.text import shorten
from niceeval.model.turns import Exchange, OpenCalls, TurnRecord
from niceeval.model.usage import ModelUsage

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
    late: list[Exchange] = field(default_factory=list)
    """What arrived outside the turns, in batches. A batch's session is "" if that is not known."""
    before_look: Callable[[int | None], None] = lambda look: None
    """Lets a replay add late evidence when it is due: before a numbered look, or (None) before a turn."""
    running: dict[Exchange, None] = field(default_factory=dict)
    """The turns that may still change."""
    ended: list[Exchange] = field(default_factory=list)
    """The turns in the order of their ends."""
    _tracks: list[Track] = field(default_factory=list)
    _latest: dict[str, Exchange] = field(default_factory=dict)
    _sessions: dict[str, OpenCalls] = field(default_factory=dict)
    _looks: int = 0
    _unseen: list[Answer] = field(default_factory=list)
    _late_reports: int = 0

    def begin_turn(self, record: TurnRecord, open_calls: OpenCalls) -> Exchange:
        self.before_look(None)
        self._close_batch()
        self._looks, self._unseen = 0, []
        self._sessions[record.session] = open_calls
        turn = Exchange(record, open_calls)
        self.turns.append(turn)
        self._latest[record.session], self.running[turn] = turn, None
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
        else:
            # The stream of a lost turn may still be read.
            turn.closed = True
            self.running.pop(turn, None)
        self.ended.append(turn)
        self.look()
        for subscriber in self.subscribers:
            subscriber.on_turn_end(turn)

    def add(self, event: AgentEvent, turn: Exchange | None = None) -> None:
        """Stores an event of the agent's.

        With no turn it is late, and `event.session` names its session, if that is known. One that comes
        before the first turn is the adapter's own setup, which no assertion sees.
        """
        if len(self.evidence.events) >= MAX_EVENTS:
            raise AttemptError("adapter", f"the attempt has more than {MAX_EVENTS:,} events, the limit")
        if turn is not None:
            turn.add(event)
        elif self.turns:
            batch, stored = self._batch(event.session or self._waiting_for(event))
            batch.add(event)
            stored["events"] += 1
        self.append(event)

    def add_usage(self, entries: Iterable[ModelUsage], session: str | None = None) -> None:
        """Bills usage outside a turn, on top of all that was reported before."""
        for entry in entries:
            self._late_reports += 1
            if self._late_reports > MAX_EVENTS:
                message = f"the attempt has more than {MAX_EVENTS:,} usage reports outside turns, the limit"
                raise AttemptError("adapter", message)
            self._bill(entry, session)

    def add_unknown_usage(self) -> None:
        """Notes that usage outside a turn may be missing, which makes the totals lower bounds."""
        self._bill(ModelUsage(), None)

    def _bill(self, entry: ModelUsage, session: str | None) -> None:
        batch, stored = self._batch(session)
        batch.record.usage.append(entry)
        stored["usage"].append(entry.model_dump(exclude_none=True))

    def lose(self, why: str, session: str | None = None) -> None:
        """Notes that events outside a turn may be missing. Before the first turn none would count."""
        if self.turns:
            batch, stored = self._batch(session)
            batch.record.mark_partial(why)
            stored["lost"] = batch.record.coverage_note

    def look(self) -> None:
        """Notes that the eval looks at the evidence, so that a replay shows it no more and no less."""
        self._looks += 1
        self.before_look(self._looks)
        for answer in self._unseen:
            answer.value["look"] = self._looks
        self._close_batch()
        self._unseen = []

    def track(self, exchanges: list[Exchange]) -> Track:
        """A track over a list of this transcript's exchanges, whose folds `release` frees."""
        self._tracks.append(track := Track(exchanges))
        return track

    def _close_batch(self) -> None:
        if self.late:
            self.late[-1].closed = True

    def _waiting_for(self, event: AgentEvent) -> str | None:
        """The one session with an open call that this event ends, if there is one."""
        if event.type != "action.result" and event.type != "subagent.completed":
            return None
        keys = [
            key
            for key, calls in self._sessions.items()
            if calls.tools.get(event.call_id) or calls.subagents.get(event.call_id)
        ]
        return keys[0] if len(keys) == 1 else None

    def _batch(self, session: str | None) -> tuple[Exchange, dict[str, Any]]:
        """The open batch for a session's late evidence, and its stored form. A look closes it."""
        known = [] if session else [*islice(filter(None, self._sessions), 2)]
        key = session or (known[0] if len(known) == 1 else "")
        if not self._unseen or self.late[-1].record.session != key:
            record = TurnRecord(turn=len(self.turns), session=key, text="", status="completed")
            record.coverage = "complete"
            calls, follows = self._sessions.setdefault(key, OpenCalls()), self._latest.get(key)
            self._close_batch()
            self.late.append(Exchange(record, calls, late=True, follows=follows if key else None))
            value = {"session": key, "events": 0, "usage": [], "look": None}
            self._unseen.append(Answer(question=Question.LATE, after_turn=record.turn, value=value))
            self.evidence.answers.append(self._unseen[-1])
        return self.late[-1], self._unseen[-1].value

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
        for turn in (*self.turns, *self.late):
            turn.events, turn.tool_calls, turn.subagents, turn.record.data = [], {}, {}, None
            turn.open_calls.tools.clear()
        for track in self._tracks:
            track.forget()
        self.evidence = Evidence()

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            for subscriber in self.subscribers:
                subscriber.on_warning(text)
