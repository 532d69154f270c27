"""Brings evidence that arrived outside a turn into a scope, and into the assertions made before it came."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from heapq import merge
from typing import Any

from niceeval.context.handles import Finding, Handle
from niceeval.context.recorder import Recorder, StopEval
from niceeval.model import Exchange, Transcript

Check = Callable[[list[Exchange]], Finding]


class Sight:
    """What a scope holds at one moment: its turns and, if it `counts_late`, what has come after each."""

    def __init__(self, transcript: Transcript, turns: list[Exchange], counts_late: bool = True) -> None:
        transcript.look()
        self._transcript = transcript
        self._whole = turns is transcript.turns
        self._begun = len(transcript.turns)
        self._counts_late = counts_late
        self.turns = self.seen = list(turns)
        if transcript.late:
            self.seen = [each for each, is_own in self._candidates() if is_own]
        calls = (call for each in self.seen for box in (each.tool_calls, each.subagents) for call in box)
        self._pending = [call for call in calls if call.status == "pending"]

    def missed(self, *, surely: bool = False) -> list[Exchange]:
        """The late evidence that was not seen, and that may belong to the scope, or `surely` does."""
        if not self._transcript.late:
            return []
        seen = set(self.seen)
        return [each for each, is_own in self._candidates() if each not in seen and (is_own or not surely)]

    def including(self, missed: list[Exchange]) -> list[Exchange]:
        """What would have been seen had `missed` come in time. Later turns leave no trace in it."""
        shown = {*self.seen, *missed}
        ended = {call for each in missed for call in _calls(each)}
        # A late result brings its call along, and that may be another turn's.
        foreign = ended & {c for turn in self._transcript.turns if turn not in shown for c in _calls(turn)}
        foreign -= {call for each in self.seen for call in _calls(each)}
        then = {call: replace(call, status="pending", output=None) for call in self._pending}

        def as_then(calls: dict[Any, None]) -> dict[Any, None]:
            return {c if c in ended else then.get(c, c): None for c in calls if c not in foreign}

        return [
            replace(each, tool_calls=as_then(each.tool_calls), subagents=as_then(each.subagents))
            for each in timeline(self._transcript)
            if each in shown
        ]

    def _candidates(self) -> Iterator[tuple[Exchange, bool]]:
        """The scope's turns and the late evidence that may be theirs, each with whether it surely is."""
        own, latest, sessions = set(self.turns), {}, set[str]()
        for each in timeline(self._transcript):
            session = each.record.session
            if not each.late:
                latest[session] = each
                if each in own:
                    sessions |= {session, ""}
                    yield each, True
            elif self._whole:
                yield each, each.record.turn <= self._begun or latest.get(session) in own
            elif session in sessions:
                yield each, self._counts_late and latest.get(session) in own


def timeline(transcript: Transcript) -> Iterator[Exchange]:
    """An attempt's turns, with its late evidence between them."""
    return merge(transcript.turns, transcript.late, key=lambda each: (each.record.turn, each.late))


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
            handle._settle(replace(found, detail=_with("with what arrived after the turn", found)))
        elif handle._assertion.outcome == "passed" and (found := worse(possible)):
            why = "it depends on whether what arrived outside a turn belongs here"
            handle._settle(Finding(None, _with(why, found)))

    recorder.rechecks.append(recheck)
    return handle


def _with(why: str, finding: Finding) -> str:
    return f"{why}: {finding.detail}" if finding.detail else why


def _calls(exchange: Exchange) -> list[Any]:
    return [*exchange.tool_calls, *exchange.subagents]
