"""The assertions themselves: pure functions of recorded turns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from niceeval.context.calls import Call, Name, WantedCall, describe, is_nameless
from niceeval.context.handles import HOLDS, Finding
from niceeval.expect.matcher import reaches
from niceeval.expect.matchers import has_text
from niceeval.expect.predicates import ask
from niceeval.expect.text import near_miss
from niceeval.model import AgentEvent, Exchange, Pricer, Spend, TurnRecord
from niceeval.model.text import count as counted
from niceeval.model.text import shorten, show
from niceeval.model.turns import calls_in, subagents_in

Turns = list[Exchange]
"""A scope's turns, and between them what arrived late."""


def lost(turns: Turns) -> Finding | None:
    """An unavailable finding, if a turn's coverage is partial."""
    for turn in turns:
        if turn.record.coverage == "partial":
            why = turn.record.coverage_note or "the adapter gave no reason"
            if turn.late:
                return Finding(None, f"events may have been lost after turn {turn.record.turn}: {why}")
            return Finding(None, f"turn {turn.record.turn} may have lost events: {why}")
    return None


def absence(turns: Turns) -> Finding:
    """The finding of a check that holds only because something was not seen."""
    return lost(turns) or Finding(1, unverified=any(turn.record.coverage != "complete" for turn in turns))


def exactly(turns: Turns, found: int, wanted: int, noun: str) -> Finding:
    """The finding for an exact count. Unavailable if events may be lost and there are not too many."""
    if found <= wanted and ((unseen := absence(turns)).score is None or found == wanted):
        return unseen
    return Finding(0, f"expected {counted(wanted, noun)}, got {found}")


def none_of(turns: Turns, offenders: Sequence[Call], verb: str) -> Finding:
    """The finding of a check that fails on any of `offenders`, and otherwise rests on their absence."""
    return Finding(0, f"{verb}: {_listed(map(describe, offenders))}") if offenders else absence(turns)


def _latest(turns: Turns) -> Iterable[Exchange]:
    """The last turn of each session."""
    return {turn.record.session: turn for turn in turns if not turn.late}.values()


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
    detail = (
        f"nothing is waiting; the last turn is {[each for each in turns if not each.late][-1].record.status}"
    )
    for turn in _latest(turns):
        if turn.record.status == "waiting":
            sessions = (turn.record.session, "")
            since = [each for each in turns[turns.index(turn) :] if each.record.session in sessions]
            events = events_of(since)
            last = next(e for e in reversed(events) if e.type not in ("thinking", "compaction"))
            if last.type == "input.requested":
                return lost(since) or HOLDS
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


def last_reply(turns: Turns) -> str:
    return next(reversed(replies(turns)), "")


def message_includes(turns: Turns, part: Name) -> Finding:
    said = replies(turns)
    if any(has_text(text, part) for text in said):
        return HOLDS
    if not said:
        return Finding(0, "the agent said nothing")
    detail = _lookalike(part, said[-5:]).removeprefix("; ") or None
    return Finding(0, detail, show(part), show(said[-1] if len(said) == 1 else said[-5:], 1000))


def _of_unknown_status(turns: Turns, calls: Sequence[Call]) -> list[Call]:
    ids = {e.call_id for turn in turns for e in turn.events if e.type == "action.result" and e.status_unknown}
    return [call for call in calls if call.call_id in ids] if ids else []


def _unknown_status(call: Call) -> str:
    return f"the log does not say whether {describe(call)} failed"


def _by_known_status(
    turns: Turns, calls: Sequence[Call], wanted: WantedCall
) -> tuple[Sequence[Call], str | None]:
    """The calls whose status can be matched, and a reason to doubt if one of the others might match."""
    if wanted.fields.get("status", "pending") == "pending" or not (
        unknown := _of_unknown_status(turns, calls)
    ):
        return calls, None
    rest = replace(wanted, fields={key: value for key, value in wanted.fields.items() if key != "status"})
    matching, doubt = rest.split(unknown)
    left_out = set(unknown)
    return [call for call in calls if call not in left_out], _unknown_status(
        matching[0]
    ) if matching else doubt


def _none_failed(turns: Turns, calls: Sequence[Call], failed: Sequence[Call]) -> Finding:
    if not failed and (unknown := _of_unknown_status(turns, calls)):
        return Finding(None, _unknown_status(unknown[0]))
    return none_of(turns, failed, "failed")


def not_called(turns: Turns, wanted: WantedCall) -> Finding:
    calls, unsure = _by_known_status(turns, calls_in(turns), wanted)
    matching, doubt = wanted.split(calls)
    finding, doubt = none_of(turns, matching, "it called"), doubt or unsure
    return Finding(None, doubt) if finding.score and doubt else finding


def called(turns: Turns, calls: Sequence[Call], wanted: WantedCall, n: int | None) -> Finding:
    calls, unsure = _by_known_status(turns, calls, wanted)
    matching, doubt = wanted.split(calls)
    if unsure and (not matching if n is None else len(matching) <= n):
        return Finding(None, unsure)
    if n is not None:
        finding = exactly(turns, len(matching), n, "matching call")
        if matching or finding.score != 0:
            return Finding(None, doubt) if finding.score and doubt else finding
    if matching:
        # A call looks pending when its result is lost.
        return (lost(turns) if wanted.fields.get("status") == "pending" else None) or HOLDS
    named = [call for call in calls if wanted.names(call)]
    if not named:
        only = f"it called only: {_listed(call.name for call in calls)}" if calls else "no calls"
        return Finding(0, only + _lookalike(wanted.name, {c.name for c in calls if not c.name.isascii()}))
    closest = min(named, key=lambda call: len(wanted.mismatches(call)))
    return Finding(0, f"closest call: {describe(closest)}   {'; '.join(wanted.mismatches(closest)[:3])}")


def _lookalike(part: Name, texts: Iterable[str]) -> str:
    found = (near_miss(part, text) for text in texts) if isinstance(part, str) else ()
    return next((f"; {each}" for each in found if each), "")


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


def tool_order(turns: Turns, wanted: Sequence[WantedCall]) -> Finding:
    calls = calls_in(turns)
    finding = in_order(calls, wanted, lambda call, each: each.names(call), (call.name for call in calls))
    return _also_by_time(turns, finding, wanted, lambda e, each: e.type == "action.called" and each.names(e))


def event_order(turns: Turns, types: Sequence[str]) -> Finding:
    seen = [event.type for event in events_of(turns)]
    finding = in_order(seen, types, str.__eq__, seen)
    return _also_by_time(turns, finding, types, lambda event, kind: event.type == kind)


def _also_by_time(
    turns: Turns, finding: Finding, wanted: Sequence[Any], fits: Callable[[Any, Any], bool]
) -> Finding:
    """Withdraws an order that holds only because an event arrived later than it happened."""
    if finding.score and any(turn.late and turn.events for turn in turns):
        happened = sorted(events_of(turns), key=lambda event: event.time)
        if not in_order(happened, wanted, fits, ()).score:
            return Finding(None, "the events arrived in this order, but their times say otherwise")
    return finding


def no_failed_actions(turns: Turns) -> Finding:
    calls: list[Call] = [*calls_in(turns), *subagents_in(turns)]
    return _none_failed(turns, calls, [call for call in calls if call.status == "failed"])


def no_failed_shell_commands(turns: Turns) -> Finding:
    failed = [call for call in calls_in(turns) if call.status == "failed" or call.code]
    shell = [call for call in calls_in(turns) if call.tool == "shell"]
    finding = _none_failed(turns, shell, [call for call in failed if call.tool == "shell"])
    if finding.score and any(map(is_nameless, failed)):
        return Finding(None, "a call failed, and the adapter gave no name for it")
    return finding


def events_satisfy(turns: Turns, predicate: Callable[[list[AgentEvent]], object]) -> Finding:
    match = ask(predicate, deepcopy(events_of(turns)))
    return (lost(turns) or HOLDS) if match.score else Finding(0, match.detail)


def events_of(turns: Turns) -> list[AgentEvent]:
    return [event for turn in turns for event in turn.events]


def event(turns: Turns, kind: str, n: int | None) -> Finding:
    found = sum(each.type == kind for each in events_of(turns))
    if n is not None:
        return exactly(turns, found, n, f"{kind} event")
    return HOLDS if found else Finding(0, f"no {kind} event")


def billed(turns: Turns) -> list[TurnRecord]:
    """The records whose usage counts. A turn with none is unknown, but late events need none."""
    return [turn.record for turn in turns if not turn.late or turn.record.usage]


def max_tokens(turns: Turns, limit: float) -> Finding:
    records = billed(turns)
    spends = [record.spend(lambda _: None) for record in records]
    usage = Spend.total(spends).usage
    used = usage.total_tokens or 0 if usage else 0
    unknown = [record for record, spend in zip(records, spends, strict=True) if not spend.usage_complete]
    if used <= limit and unknown:
        some = any(each.total_tokens is not None for each in unknown[0].usage)
        why = "reported only a part of its usage" if some else "reported no token counts"
        return _unknown_spend(turns, unknown[0], why)
    return Finding(used <= limit, f"used {used:,} tokens")


def max_cost(turns: Turns, limit: float, price: Pricer) -> Finding:
    records = billed(turns)
    spends = [record.spend(price) for record in records]
    total = Spend.total(spends)
    cost, most = total.cost or 0, total.cost_at_most
    if not reaches(limit, cost):
        return Finding(0, f"cost ${cost:.10g}")
    if most is None:
        record = next(each for each, spend in zip(records, spends, strict=True) if spend.cost_at_most is None)
        return _unknown_spend(turns, record, _why_unpriced(record, price))
    if total.cost_complete:
        return Finding(1, f"cost ${cost:.6g}")
    between = f"cost between ${cost:.6g} and ${most:.6g}, since only the sum of its requests was reported"
    return Finding(1 if reaches(limit, most) else None, between)


def _unknown_spend(turns: Turns, record: TurnRecord, why: str) -> Finding:
    if record.coverage == "partial" and any(turn.late and turn.record is record for turn in turns):
        return Finding(None, f"usage may have been lost after turn {record.turn}: {record.coverage_note}")
    return Finding(None, f"turn {record.turn} {why}")


def _why_unpriced(record: TurnRecord, price: Pricer) -> str:
    counts = [each for each in record.usage if each.total_tokens is not None]
    for each in counts:
        if price(each) is None:
            return f"has no price for {each.model or 'an unnamed model'}"
    return "reported only a part of its usage" if counts else "reported no usage"


def max_duration(turns: Turns, limit: float) -> Finding:
    seconds = sum(turn.record.duration_ms for turn in turns) / 1000
    within = reaches(limit, seconds)
    if within and any(turn.record.status == "running" for turn in turns):
        return Finding(None, "a turn is still running")
    return Finding(within, f"took {seconds:.3g} s")


def _listed(names: Iterable[str], most: int = 8) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")
