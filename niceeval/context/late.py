"""Brings evidence that arrived outside a turn into a scope, and into the assertions made before it came."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from niceeval.context.calls import is_nameless
from niceeval.context.checks import lost
from niceeval.context.handles import Finding, Handle, record
from niceeval.context.recorder import Recorder, StopEval
from niceeval.model import Exchange, Transcript
from niceeval.model.events import ActionCalled, SubagentCalled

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
        if transcript.late and counts_late:
            self.seen = sorted([*turns, *self._late(surely=True)], key=_arrival)
        self._pending = [call for each in self.seen for call in _calls(each) if call.status == "pending"]

    def missed(self, *, surely: bool = False) -> list[Exchange]:
        """The late evidence that was not seen, and that may belong to the scope, or `surely` does."""
        if not self._transcript.late:
            return []
        seen = set(self.seen)
        return [each for each in self._late(surely) if each not in seen]

    def including(self, missed: list[Exchange]) -> list[Exchange]:
        """What would have been seen had `missed` come in time. Later turns leave no trace in it."""
        arrived = {call for each in missed for call in _calls(each)}
        begun = {
            e.call_id for each in missed for e in each.events if isinstance(e, ActionCalled | SubagentCalled)
        }
        # A late result brings its call along, and that may be another turn's.
        foreign = {call for call in arrived if call.call_id not in begun and not is_nameless(call)}
        foreign -= {call for each in self.seen for call in _calls(each)}
        then = {c: replace(c, status="pending", output=None) for c in self._pending if c not in arrived}
        shown = sorted([*self.seen, *missed], key=_arrival)
        if not foreign and not then:
            return shown

        def as_then(calls: dict[Any, None]) -> dict[Any, None]:
            return {then.get(call, call): None for call in calls if call not in foreign}

        return [replace(e, tool_calls=as_then(e.tool_calls), subagents=as_then(e.subagents)) for e in shown]

    def _late(self, surely: bool) -> Iterator[Exchange]:
        """The late evidence that may be the scope's, or that `surely` is."""
        if surely and not self._counts_late:
            return
        own = set(self.turns)
        first = {turn.record.session: turn.record.turn for turn in reversed(self.turns)}
        if first:
            first[""] = self.turns[0].record.turn
        for batch in self._transcript.late:
            record = batch.record
            if self._whole and (record.turn <= self._begun or not surely):
                yield batch
                continue
            is_after = record.turn >= first.get(record.session, math.inf)
            if is_after and (not surely or self._follows(batch) in own):
                yield batch

    def _follows(self, batch: Exchange) -> Exchange | None:
        """The turn that the batch's session had begun last when it arrived."""
        earlier = (self._transcript.turns[index] for index in reversed(range(batch.record.turn)))
        session = batch.record.session
        return next((turn for turn in earlier if turn.record.session == session), None) if session else None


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
