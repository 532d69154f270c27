"""Replays what arrived outside the turns, at the point where the eval first saw it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from niceeval.model import AgentEvent, AttemptError, Evidence, ModelUsage, Question, Transcript


@dataclass(frozen=True, slots=True)
class _Batch:
    after_turn: int
    events: list[AgentEvent]
    usage: list[ModelUsage] = field(default_factory=list)
    session: str | None = None
    look: int | None = None
    """Which of the eval's looks since the turn began first saw it. None if none did."""
    lost: str | None = None
    """Why some of it may be missing."""


class LateReplay:
    """Feeds a stored attempt's late events and usage to a transcript."""

    def __init__(self, stored: Evidence, transcript: Transcript) -> None:
        self._transcript = transcript
        try:
            self._waiting = deque(_batches(stored))
        except (TypeError, KeyError, ValueError) as error:
            raise AttemptError("replay", f"the record of what arrived late is damaged: {error!r}") from None
        transcript.before_look = self.feed

    def feed(self, look: int | None = None) -> None:
        """Adds what the eval had seen by this look or, with None, all that came before the next turn."""
        begun = len(self._transcript.turns)
        while self._waiting and (batch := self._waiting[0]).after_turn <= begun:
            if batch.after_turn == begun and look is not None and (batch.look is None or batch.look > look):
                return
            self._waiting.popleft()
            for event in batch.events:
                self._transcript.add(event)
            self._transcript.add_usage(batch.usage, batch.session)
            if batch.lost:
                self._transcript.lose(batch.lost, batch.session)

    def finish(self) -> AttemptError | None:
        """Adds the rest. The error is for what came after a turn that the eval no longer sends."""
        self.feed()
        if self._transcript.turns and self._waiting:
            turn = self._waiting[0].after_turn
            return AttemptError("replay", f"the eval no longer sends turn {turn}, after which more arrived")
        return None


def _batches(stored: Evidence) -> Iterator[_Batch]:
    late: deque[tuple[int, AgentEvent]] = deque()
    begun = 0
    for event in stored.events:
        begun = max(begun, event.turn)
        if begun and not event.turn and event.type != "command":
            late.append((begun, event))
    for answer in stored.answers:
        if answer.question == Question.LATE:
            value = answer.value
            if value["events"] > len(late):
                raise ValueError("some events are missing")
            events = [late.popleft()[1] for _ in range(value["events"])]
            usage = [ModelUsage.model_validate(entry) for entry in value["usage"]]
            yield _Batch(answer.after_turn, events, usage, value["session"], value["look"], value.get("lost"))
    # An older run has the events, but no record of when they were seen.
    yield from (_Batch(after_turn, [event]) for after_turn, event in late)
