"""Follows the values that an eval reads from the evidence, since its own code may pass on what is missing."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from niceeval.context import checks
from niceeval.context.copies import copy_of
from niceeval.context.handles import Finding, Handle, record
from niceeval.context.late import Sight, watch
from niceeval.context.recorder import Recorder
from niceeval.expect import Match, Matcher
from niceeval.model import Exchange
from niceeval.model.text import show
from niceeval.sandbox import CommandResult

T = TypeVar("T")

# Reads can be large, so only the latest are kept for `t.check` to recognize.
_KEPT = 32


@dataclass(slots=True, eq=False)
class Read:
    """One reading of `reply`, `message`, `events`, `tool_calls` or `usage`."""

    name: str
    sight: Sight
    get: Callable[[checks.Turns], Any]
    value: Any
    place: str | None
    lost: Finding | None
    """Why the value may be incomplete."""
    answered: bool = False
    """A check has taken the value, or a newer reading has replaced it."""


def read(recorder: Recorder, name: str, sight: Sight, get: Callable[[checks.Turns], T]) -> T:
    """A copy of what `get` finds. If it proves incomplete, and no check took it, the read is unavailable."""
    value: T = copy_of(get(sight.seen))
    reading = Read(name, sight, get, value, recorder.here(), _gap(name, value is not None, sight.seen))
    for earlier in list(recorder.reads):
        # An eval may poll until an event has come.
        if (earlier.name, earlier.place) == (name, reading.place) and earlier.sight.has_turns_of(sight):
            earlier.answered, earlier.value = True, None
            recorder.reads.remove(earlier)
    recorder.reads.append(reading)
    if len(recorder.reads) > _KEPT:
        recorder.reads.pop(0).value = None
    if (lost := reading.lost) and name != "usage":
        recorder.transcript.warn(f"The eval read `{name}` of a turn with partial coverage: {lost.detail}")
    is_final = isinstance(value, str) and sight.last is not None and _ends_in_reply(sight.last)
    is_known = value is not None

    def review() -> None:
        if reading.answered:
            return
        missed = sight.missed()
        finding = None if is_final else lost or _gap(name, is_known, missed)
        if missed and _shape(get(sight.including(missed))) != _shape(get(sight.including([]))):
            finding = Finding(None, "more arrived outside a turn, which the eval did not see")
        if finding:
            record(recorder, f"reading {name}", finding)._assertion.location = reading.place

    recorder.rechecks.append(review)
    return value


def check_value(recorder: Recorder, value: Any, matcher: Matcher) -> Handle:
    """Records a matcher's finding. On a value read from the evidence, it answers for what that may lack."""

    def explain(value: Any, match: Match) -> Finding:
        # A command's result reads better as its detail does.
        actual = None if match.detail and isinstance(value, CommandResult) else show(value)
        return Finding(match.score, match.detail, matcher.expected, actual)

    match = matcher.match(value)
    finding, passes_at = explain(value, match), matcher.threshold if match.applies else 1
    reading = next((each for each in reversed(recorder.reads) if each.value is value is not None), None)
    if reading is None:
        return record(recorder, matcher.name, finding, None, passes_at)
    reading.answered = True
    if matcher.accepts(match) and not matcher.finds:
        finding = reading.lost or finding
    handle = record(recorder, matcher.name, finding, None, passes_at)
    name, get = reading.name, reading.get

    def again(turns: checks.Turns) -> Finding:
        fuller = copy_of(get(turns))
        match = matcher.match(fuller)
        doubtful = matcher.accepts(match) and not matcher.finds
        return (_gap(name, fuller is not None, turns) if doubtful else None) or explain(fuller, match)

    return watch(recorder, reading.sight, again, handle)


def _gap(name: str, is_known: bool, turns: checks.Turns) -> Finding | None:
    if name != "usage":
        return checks.lost(turns)
    # None says plainly that the usage is unknown, but a part of it looks like the whole.
    finding = checks.max_tokens(turns, math.inf)
    return finding if is_known and finding.score is None else None


def _ends_in_reply(turn: Exchange) -> bool:
    last = next((e for e in reversed(turn.events) if e.type not in ("thinking", "compaction")), None)
    return last is not None and last.type == "message" and any(map(checks.is_reply, reversed(turn.events)))


def _shape(value: Any) -> Any:
    """The value in a form that changes when a call gets its result."""
    return [(each, getattr(each, "status", None)) for each in value] if isinstance(value, list) else value
