"""The assertions themselves: pure functions of recorded turns."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from niceeval.context.handles import HOLDS, Finding
from niceeval.expect.compare import differences
from niceeval.expect.matchers import has_text
from niceeval.model import AgentEvent, Exchange, Pricer, Spend, SubagentCall, ToolCall
from niceeval.model.text import count as counted
from niceeval.model.text import shorten, show
from niceeval.model.turns import calls_in, subagents_in

Turns = list[Exchange]
Name = str | re.Pattern[str]


def absence(turns: Turns) -> Finding:
    """The finding of a check that holds only because something was not seen."""
    for turn in turns:
        if turn.record.coverage == "partial":
            why = turn.record.coverage_note or "the adapter gave no reason"
            return Finding(None, f"turn {turn.record.turn} may have lost events: {why}")
    return Finding(1, unverified=any(turn.record.coverage != "complete" for turn in turns))


def exactly(turns: Turns, found: int, wanted: int, noun: str) -> Finding:
    """The finding for an exact count. Unavailable if events may be lost and there are not too many."""
    if found <= wanted and ((unseen := absence(turns)).score is None or found == wanted):
        return unseen
    return Finding(0, f"expected {counted(wanted, noun)}, got {found}")


def none_of(turns: Turns, offenders: Sequence[object], verb: str) -> Finding:
    """The finding of a check that fails on any of `offenders`, and otherwise rests on their absence."""
    return Finding(0, f"{verb}: {_listed(map(_describe, offenders))}") if offenders else absence(turns)


def _latest(turns: Turns) -> Iterable[Exchange]:
    """The last turn of each session."""
    return {turn.record.session: turn for turn in turns}.values()


def turn_failure(turn: Exchange) -> str:
    errors = [event.message for event in turn.events if event.type == "error"]
    ended = "failed" if turn.record.status == "failed" else f"is {turn.record.status}"
    return f"turn {turn.record.turn} {ended}" + (f": {shorten(errors[-1], 500)}" if errors else "")


def succeeded(turns: Turns) -> Finding:
    for turn in turns:
        if turn.record.status not in ("completed", "waiting"):
            return Finding(0, turn_failure(turn))
    for turn in _latest(turns):
        if turn.record.status == "waiting":
            return Finding(0, f"turn {turn.record.turn} is waiting for input")
    return HOLDS


def parked(turns: Turns) -> Finding:
    detail = f"nothing is waiting; the last turn is {turns[-1].record.status}"
    for turn in _latest(turns):
        if turn.record.status == "waiting":
            last = next(e for e in reversed(turn.events) if e.type not in ("thinking", "compaction"))
            if last.type == "input.requested":
                return HOLDS
            detail = f"the agent asked for input and then went on, with {last.type}"
    return Finding(0, detail)


def replies(turns: Turns) -> list[str]:
    """The text of each assistant message outside subagents."""
    return [
        event.text
        for turn in turns
        for event in turn.events
        if event.type == "message" and event.role == "assistant" and not event.parent_call_id
    ]


def message_includes(turns: Turns, part: Name) -> Finding:
    said = replies(turns)
    if any(has_text(text, part) for text in said):
        return HOLDS
    if not said:
        return Finding(0, "the agent said nothing")
    return Finding(0, expected=show(part), actual=show(said[-1] if len(said) == 1 else said[-5:], 1000))


def is_named(call: ToolCall | SubagentCall, name: Name) -> bool:
    canonical = getattr(call, "tool", "unknown")
    names = (call.name,) if canonical == "unknown" else (call.name, canonical)
    return name in names if isinstance(name, str) else any(map(name.search, names))


@dataclass(frozen=True, slots=True)
class WantedCall:
    """A tool or subagent call, by its name and whichever of its fields were given."""

    name: Name
    fields: dict[str, Any]

    def mismatches(self, call: ToolCall | SubagentCall) -> list[str]:
        """How the call differs from the wanted fields. Empty if it matches."""
        found = []
        for key, wanted in self.fields.items():
            if key == "target" and isinstance(call, ToolCall):
                if all(differences(wanted, target) for target in call.targets):
                    found.append(f"target: expected {show(wanted, 200)}, got {show(call.targets, 200)}")
            else:
                bare = key == "input" and isinstance(wanted, dict)
                found += differences(wanted, getattr(call, key), "" if bare else key)
        return found

    def among(self, calls: Sequence[ToolCall | SubagentCall]) -> list[ToolCall | SubagentCall]:
        """The calls that match."""
        return [call for call in calls if is_named(call, self.name) and not self.mismatches(call)]

    def unknown_target(self, calls: Sequence[ToolCall | SubagentCall]) -> Finding | None:
        """An unavailable finding, if a call matches but for a target that the adapter did not give."""
        if "target" in self.fields:
            rest = WantedCall(
                self.name, {key: value for key, value in self.fields.items() if key != "target"}
            )
            for call in rest.among(calls):
                if isinstance(call, ToolCall) and not call.targets:
                    return Finding(None, f"the adapter gave no target for {_describe(call)}")
        return None


def not_called(turns: Turns, wanted: WantedCall) -> Finding:
    calls = calls_in(turns)
    finding = none_of(turns, wanted.among(calls), "it called")
    return (finding.score and wanted.unknown_target(calls)) or finding


def called(
    turns: Turns, calls: Sequence[ToolCall | SubagentCall], wanted: WantedCall, n: int | None
) -> Finding:
    matching = wanted.among(calls)
    if n is not None:
        finding = exactly(turns, len(matching), n, "matching call")
        if matching or finding.score != 0:
            return (finding.score and wanted.unknown_target(calls)) or finding
    if matching:
        return HOLDS
    named = [call for call in calls if is_named(call, wanted.name)]
    if not named:
        return Finding(0, f"it called only: {_listed(call.name for call in calls)}" if calls else "no calls")
    closest = min(named, key=lambda call: len(wanted.mismatches(call)))
    return Finding(0, f"closest call: {_describe(closest)}   {'; '.join(wanted.mismatches(closest)[:3])}")


def at_most_calls(turns: Turns, limit: float) -> Finding:
    calls = calls_in(turns)
    if len(calls) <= limit:
        return absence(turns)
    return Finding(0, f"{counted(len(calls), 'call')}: {_listed(call.name for call in calls)}")


def in_order(
    items: Sequence[Any], wanted: Sequence[Any], fits: Callable[[Any, Any], bool], seen: Iterable[str]
) -> Finding:
    rest = iter(items)
    for index, each in enumerate(wanted):
        if not any(fits(item, each) for item in rest):
            after = f" after {show(wanted[index - 1])}" if index else ""
            return Finding(0, f"no {show(each)}{after}; the order was: {_listed(seen, 20) or 'nothing'}")
    return HOLDS


def no_failed_actions(turns: Turns) -> Finding:
    calls: list[ToolCall | SubagentCall] = [*calls_in(turns), *subagents_in(turns)]
    return none_of(turns, [call for call in calls if call.status == "failed"], "failed")


def no_failed_shell_commands(turns: Turns) -> Finding:
    shell = (call for call in calls_in(turns) if call.tool == "shell")
    return none_of(turns, [call for call in shell if call.status == "failed" or call.code], "failed")


def events_of(turns: Turns) -> list[AgentEvent]:
    return [event for turn in turns for event in turn.events]


def event(turns: Turns, kind: str, n: int | None) -> Finding:
    found = sum(each.type == kind for each in events_of(turns))
    if n is not None:
        return exactly(turns, found, n, f"{kind} event")
    return HOLDS if found else Finding(0, f"no {kind} event")


def max_tokens(turns: Turns, limit: float) -> Finding:
    spends = [turn.record.spend(lambda _: None) for turn in turns]
    usage = Spend.total(spends).usage
    used = usage.total_tokens or 0 if usage else 0
    unknown = [turn for turn, spend in zip(turns, spends, strict=True) if not spend.usage_complete]
    if used <= limit and unknown:
        return Finding(None, f"turn {unknown[0].record.turn} reported no token counts")
    return Finding(used <= limit, f"used {used:,} tokens")


def max_cost(turns: Turns, limit: float, price: Pricer) -> Finding:
    spends = [turn.record.spend(price) for turn in turns]
    cost = Spend.total(spends).cost or 0
    unknown = [turn.record for turn, spend in zip(turns, spends, strict=True) if not spend.cost_complete]
    if cost <= limit and unknown:
        unpriced = [
            each for each in unknown[0].usage if each.total_tokens is not None and price(each) is None
        ]
        why = (
            f"has no price for {unpriced[0].model or 'an unnamed model'}" if unpriced else "reported no usage"
        )
        return Finding(None, f"turn {unknown[0].turn} {why}")
    return Finding(cost <= limit, f"cost ${cost:.6g}")


def max_duration(turns: Turns, limit: float) -> Finding:
    seconds = sum(turn.record.duration_ms for turn in turns) / 1000
    if seconds <= limit and any(turn.record.status == "running" for turn in turns):
        return Finding(None, "a turn is still running")
    return Finding(seconds <= limit, f"took {seconds:.3g} s")


def _describe(item: object) -> str:
    if isinstance(item, ToolCall):
        return item.name if item.input is None else f"{item.name} {show(item.input, 200)}"
    return item.name if isinstance(item, SubagentCall) else str(item)


def _listed(names: Iterable[str], most: int = 8) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")
