"""Brings evidence that arrived outside a turn into a scope, and into the assertions made before it came."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from niceeval.context.calls import is_nameless
from niceeval.context.checks import Turns, lost
from niceeval.context.handles import Finding, Handle, record
from niceeval.context.recorder import Recorder, StopEval
from niceeval.model import Exchange, Transcript
from niceeval.model.events import ActionCalled, SubagentCalled
from niceeval.model.folds import index

Check = Callable[[Turns], Finding]


class Scene:
    """What a scope holds as it grows: its turns and, if it `counts_late`, what has come after each.

    `turns` is the transcript's own list, or holds turns of one session.
    """

    def __init__(self, transcript: Transcript, turns: list[Exchange], counts_late: bool = True) -> None:
        self.transcript, self.turns, self.counts_late = transcript, turns, counts_late
        self.whole = turns is transcript.turns
        self.track = transcript.track([])
        self._own: set[Exchange] = set()
        self._batches = 0

    def catch_up(self) -> None:
        new, late = self.turns[len(self._own) :], self.transcript.late
        self._own.update(new)
        if self.counts_late and len(late) > self._batches:
            new += (each for each in late[self._batches :] if self.whole or each.follows in self._own)
            new.sort(key=_arrival)
            self._batches = len(late)
        self.track.exchanges += new

    def had(self, turn: Exchange | None, last: Exchange | None) -> bool:
        """Whether the scope had the turn when `last` was its last."""
        return bool(turn and last and turn in self._own and turn.record.turn <= last.record.turn)


class Sight:
    """What a scene holds at one moment."""

    __slots__ = ("_batches", "_count", "_pending", "_scene", "_size", "last", "seen")

    def __init__(self, scene: Scene) -> None:
        scene.transcript.look()
        scene.catch_up()
        self._scene, self._count, self._batches = scene, len(scene.turns), len(scene.transcript.late)
        self.last = scene.turns[-1] if scene.turns else None
        """The scope's last turn."""
        self.seen = scene.track.view()
        self._size, self._pending = len(self.seen), scene.track.pending()

    @property
    def turns(self) -> list[Exchange]:
        """The scope's turns, without the late evidence."""
        return self._scene.turns[: self._count]

    def has_turns_of(self, other: Sight) -> bool:
        return self.last is other.last and self._count == other._count and self.turns == other.turns

    def missed(self, *, surely: bool = False) -> list[Exchange]:
        """The late evidence that was not seen, and that may belong to the scope, or `surely` does."""
        scene, late = self._scene, self._scene.transcript.late
        if not late or (surely and not scene.counts_late):
            return []
        if scene.whole:
            # Without `surely` that is all the rest, and with it what came before the next turn.
            unseen = late[self._batches :]
            return [e for e in unseen if not surely or e.record.turn <= self._count or self._is_own(e)]
        if self.last is None:
            return []
        first = scene.turns[0].record
        start = bisect_left(late, first.turn, key=lambda each: each.record.turn)
        return [
            each
            for at, each in enumerate(late[start:], start)
            if each.record.session in (first.session, "")
            and (at >= self._batches if scene.counts_late and self._is_own(each) else not surely)
        ]

    def including(self, missed: list[Exchange]) -> Turns:
        """What would have been seen had `missed` come in time. Later turns leave no trace in it."""
        track, size = self._scene.track, self._size
        arrived = {call for each in missed for call in _calls(each)}
        ended = (call for call in self._pending if call not in arrived and call.status != "pending")
        then = {call: replace(call, status="pending", output=None) for call in ended}
        # A late result brings its call along, and that may be another turn's.
        begun = {
            e.call_id for each in missed for e in each.events if isinstance(e, ActionCalled | SubagentCalled)
        }
        foreign = {call for call in arrived if call.call_id not in begun and not is_nameless(call)}
        changed = missed[:1]
        if foreign or then:
            holders = index(track.view(size), _by_call)
            foreign = {call for call in foreign if not holders[call]}
            changed += (holders[call][0] for call in then)
        # What came before the first change is as the track has it, so its folds still hold.
        if changed:
            number = min(each.record.turn for each in changed)
            size = bisect_left(track.exchanges, number, 0, size, key=lambda each: each.record.turn)
        rest = sorted([*track.exchanges[size : self._size], *missed], key=_arrival)

        def as_then(calls: dict[Any, None]) -> dict[Any, None]:
            return {then.get(call, call): None for call in calls if call not in foreign}

        def shown(each: Exchange) -> Exchange:
            if not any(call in then or call in foreign for call in _calls(each)):
                return each
            return replace(each, tool_calls=as_then(each.tool_calls), subagents=as_then(each.subagents))

        return track.view(size, [*map(shown, rest)] if foreign or then else rest)

    def _is_own(self, batch: Exchange) -> bool:
        return self._scene.had(batch.follows, self.last)


def _by_call(exchange: Exchange) -> Iterator[tuple[Any, Exchange]]:
    return ((call, exchange) for call in _calls(exchange))


def timeline(transcript: Transcript) -> list[Exchange]:
    """An attempt's turns, with its late evidence between them."""
    return (
        sorted([*transcript.turns, *transcript.late], key=_arrival) if transcript.late else transcript.turns
    )


def _arrival(exchange: Exchange) -> tuple[int, bool]:
    return exchange.record.turn, exchange.late


def watch(recorder: Recorder, sight: Sight, check: Check, handle: Handle) -> Handle:
    """Has the assertion checked again after Teardown, if evidence comes late. That can only make it worse."""

    def worse(missed: list[Exchange]) -> Finding | None:
        try:
            finding = check(sight.including(missed))
        except (Exception, StopEval) as error:
            return Finding(None, f"checking it again raised {error!r}")
        return finding if finding.score is None or finding.score < (handle._assertion.score or 1) else None

    def recheck() -> None:
        if handle._assertion.score == 0 or not (possible := sight.missed()):
            return
        sure = sight.missed(surely=True)
        if sure and (found := worse(sure)) and found.score is not None:
            _overturn(
                recorder, handle, replace(found, detail=_with("with what arrived after the turn", found))
            )
        elif handle._assertion.outcome == "passed" and (found := worse(possible)):
            why = "it depends on whether what arrived outside a turn belongs here"
            _overturn(recorder, handle, found if found.score is None else Finding(None, _with(why, found)))

    recorder.rechecks.append(recheck)
    return handle


def watch_judgement(recorder: Recorder, sight: Sight, handle: Handle) -> None:
    """Withdraws a judge's score, unless it is 0, if the agent may have done more than the judge was shown."""

    def recheck() -> None:
        if not handle._assertion.score:
            return
        missed = sight.missed()
        if any(each.events for each in missed):
            _overturn(
                recorder, handle, Finding(None, "more arrived outside a turn, which the judge did not see")
            )
        elif gap := lost(missed):
            _overturn(recorder, handle, gap)

    recorder.rechecks.append(recheck)


def _overturn(recorder: Recorder, handle: Handle, finding: Finding) -> None:
    """Gives an assertion its new finding. If the eval acted on the old one, the attempt cannot pass."""
    assertion, had_score = handle._assertion, handle._assertion.score is not None
    handle._settle(finding)
    decides = assertion.fails_attempt(strict=False) or (assertion.score is None and not assertion.optional)
    if handle._consulted and had_score and not decides:
        why = "the eval used its result, which changed with what arrived outside a turn"
        record(
            recorder, f"reading {assertion.name}", Finding(None, why)
        )._assertion.location = assertion.location


def _with(why: str, finding: Finding) -> str:
    return f"{why}: {finding.detail}" if finding.detail else why


def _calls(exchange: Exchange) -> list[Any]:
    return [*exchange.tool_calls, *exchange.subagents]
