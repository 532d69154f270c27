"""Stands in for the agent and the judges when a stored attempt is graded again."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from niceeval.judges import Judge, Judges
from niceeval.model import (
    AgentEvent,
    Attachment,
    AttemptError,
    Evidence,
    Exchange,
    JudgeCall,
    JudgeQuestion,
    Transcript,
    TurnRecord,
)
from niceeval.model.text import show
from niceeval.results.redact import redact
from niceeval.results.secrets import Secrets
from niceeval.runner.late_replay import LateReplay

PATIENCE_SECONDS = 2

_ANSWER = ("status", "data", "has_data", "session_id", "coverage", "coverage_note", "usage", "duration_ms")


class RecordedAgent:
    """Answers each session's turns as they were answered, provided that the same is asked."""

    def __init__(self, stored: Evidence, transcript: Transcript, secrets: Secrets) -> None:
        self._transcript = transcript
        self._secrets = secrets
        self._waiting: dict[str, deque[TurnRecord]] = defaultdict(deque)
        self._events: dict[int, list[AgentEvent]] = defaultdict(list)
        self._latest = 0
        self.late = LateReplay(stored, transcript)
        for record in stored.turns:
            self._waiting[record.session].append(record)
        for event in stored.events:
            if event.type != "command":
                self._events[event.turn].append(event)

    async def send(self, turn: Exchange, files: Sequence[Attachment], enough: Callable[[], bool]) -> None:
        try:
            await self._replay(turn, enough)
        finally:
            self._transcript.end_turn(turn)

    async def _replay(self, turn: Exchange, enough: Callable[[], bool]) -> None:
        asked = turn.record
        recorded = self._match(asked)
        self._latest = max(self._latest, recorded.turn)
        await asyncio.sleep(0)
        # It ends when it did, unless the eval no longer sends the turns that it ran beside.
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(self._transcript.turns) < recorded.ended_after and time.monotonic() < deadline:
            await asyncio.sleep(0.001)
        # The first event of a turn is the eval's own prompt.
        for event in self._events[recorded.turn][1:]:
            self._transcript.add(event.model_copy(update={"turn": asked.turn}), turn)
        for name in _ANSWER:
            setattr(asked, name, getattr(recorded, name))
        asked.timed_out = recorded.timed_out
        if recorded.timed_out:
            self._transcript.warn(f"Turn {asked.turn} was cut at its timeout of {asked.timeout:g} s.")
        elif recorded.status not in ("completed", "failed", "waiting"):
            self.late.feed()  # That may be what broke a limit.
            if not enough():
                raise AttemptError("replay", f"turn {recorded.turn} was cut short when it was recorded")

    def skipped(self) -> AttemptError | None:
        """The error for a turn that is no longer sent, to which a later one may owe its answer."""
        for waiting in self._waiting.values():
            if waiting and waiting[0].turn < self._latest:
                text = show(waiting[0].text, 200)
                return AttemptError(
                    "replay", f"the eval no longer sends {text}, which came before other turns"
                )
        return None

    def _match(self, asked: TurnRecord) -> TurnRecord:
        text = show(asked.text, 200)
        if not self._waiting[asked.session]:
            raise AttemptError("replay", f"the eval now sends {text}, which was not recorded")
        recorded = self._waiting[asked.session].popleft()
        if recorded.text not in (asked.text, self._secrets.mask(asked.text)):
            raise AttemptError(
                "replay", f"the eval now sends {text}, where it sent {show(recorded.text, 200)}"
            )
        for what in ("files", "responses"):
            if getattr(asked, what) != getattr(recorded, what):
                raise AttemptError(
                    "replay", f"the eval now sends {text} with other {what} than were recorded"
                )
        too_slow = asked.timeout is not None and recorded.duration_ms > asked.timeout * 1000
        if asked.timeout != recorded.timeout and (recorded.timed_out or too_slow):
            then = "was cut at" if recorded.timed_out else "took"
            seconds = recorded.timeout if recorded.timed_out else recorded.duration_ms / 1000
            now = f"timeout={asked.timeout:g}" if asked.timeout else "no timeout"
            raise AttemptError("replay", f"the eval now sends {text} with {now}, and it {then} {seconds:g} s")
        if recorded.history != asked.history and recorded.history != redact(asked, self._secrets).history:
            raise AttemptError("replay", f"the eval now sends {text} after another history than was recorded")
        return recorded


class RecordedJudge:
    """Asks a judge only what no stored call has answered."""

    def __init__(self, calls: list[JudgeCall], judges: Judges, judge: Judge | None) -> None:
        self._calls = list(calls)
        self._judges = judges
        self._judge = judge

    async def ask(self, question: JudgeQuestion, model: str | None) -> JudgeCall:
        for call in self._calls:
            if self._judges.has_answered(call, self._judge, question, model):
                self._calls.remove(call)
                return call.model_copy(update={"reused": True})
        return await self._judges.ask(self._judge, question, model)
