"""The assertions themselves: pure functions of recorded turns."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any

from niceeval.context.call_index import Calls, Kind
from niceeval.context.calls import Call, Name, WantedCall, describe, is_nameless
from niceeval.context.copies import copy_of
from niceeval.context.handles import HOLDS, Finding
from niceeval.expect.matcher import reaches
from niceeval.expect.matchers import has_text
from niceeval.expect.predicates import ask
from niceeval.expect.text import near_miss
from niceeval.model import AgentEvent, Exchange, ModelUsage, Pricer, Spend, TurnRecord, Usage
from niceeval.model.folds import first, fold, index
from niceeval.model.tally import is_billed, spend_in
from niceeval.model.text import count as counted
from niceeval.model.text import shorten, show
from niceeval.model.usage import add_usage

Turns = Sequence[Exchange]
"""A scope's turns, and between them what arrived late.

An eval may assert after every turn, so a check reads them through `niceeval.model.folds`, and not whole.
"""
Pairs = Iterator[tuple[Hashable, Any]]

_name = attrgetter("name")


def lost(turns: Turns) -> Finding | None:
    """An unavailable finding, if a turn's coverage is partial."""
    if not (turn := first(turns, _is_partial)):
        return None
    why = turn.record.coverage_note or "the adapter gave no reason"
    if turn.late:
        return Finding(None, f"events may have been lost after turn {turn.record.turn}: {why}")
    return Finding(None, f"turn {turn.record.turn} may have lost events: {why}")


def _is_partial(turn: Exchange) -> bool:
    return turn.record.coverage == "partial"


def absence(turns: Turns) -> Finding:
    """The finding of a check that holds only because something was not seen."""
    return lost(turns) or Finding(1, unverified=first(turns, _is_unvouched) is not None)


def _is_unvouched(turn: Exchange) -> bool:
    return turn.record.coverage != "complete"


def exactly(turns: Turns, found: int, wanted: int, noun: str) -> Finding:
    """The finding for an exact count. Unavailable if events may be lost and there are not too many."""
    if found <= wanted and ((unseen := absence(turns)).score is None or found == wanted):
        return unseen
    return Finding(0, f"expected {counted(wanted, noun)}, got {found}")


def none_of(turns: Turns, offenders: Sequence[Call], verb: str) -> Finding:
    """The finding of a check that fails on any of `offenders`, and otherwise rests on their absence."""
    return Finding(0, f"{verb}: {_listed(offenders, describe)}") if offenders else absence(turns)


def since(turns: Turns, number: int) -> Turns:
    """The turns from the one with this number on."""
    return turns[bisect_left(turns, number, key=lambda turn: turn.record.turn) :]


def _waiting(turns: Turns) -> list[Exchange]:
    """The last turn of each session that is waiting, in the order in which the sessions began."""
    start: dict[str, Exchange] = {}
    if len(waiting := fold(turns, _note_waiting, start)) < 2:
        return [*waiting.values()]
    sessions = index(turns, _sessions)
    return [waiting[key] for key in sorted(waiting, key=partial(sessions.place, None))]


def _note_waiting(waiting: dict[str, Exchange], turn: Exchange) -> dict[str, Exchange]:
    session = turn.record.session
    if turn.record.status == "waiting":
        return waiting | {session: turn}
    if turn.late or session not in waiting:
        return waiting
    return {key: each for key, each in waiting.items() if key != session}


def _sessions(turn: Exchange) -> Pairs:
    if not turn.late:
        yield None, turn.record.session


def turn_failure(turn: Exchange) -> str:
    errors = [event.message for event in turn.events if event.type == "error"]
    ended = "failed" if turn.record.status == "failed" else f"is {turn.record.status}"
    return f"turn {turn.record.turn} {ended}" + (f": {shorten(errors[-1], 500)}" if errors else "")


def succeeded(turns: Turns) -> Finding:
    if turn := first(turns, _has_not_succeeded):
        return Finding(0, turn_failure(turn))
    if waiting := _waiting(turns):
        return Finding(0, f"turn {waiting[0].record.turn} is waiting for input")
    return HOLDS


def _has_not_succeeded(turn: Exchange) -> bool:
    return turn.record.status not in ("completed", "waiting")


def parked(turns: Turns) -> Finding:
    latest = next(each for each in reversed(turns) if not each.late)
    detail = f"nothing is waiting; the last turn is {latest.record.status}"
    for turn in _waiting(turns):
        sessions = (turn.record.session, "")
        after = [each for each in since(turns, turn.record.turn) if each.record.session in sessions]
        events = (event for each in reversed(after) for event in reversed(each.events))
        last = next(e for e in events if e.type not in ("thinking", "compaction"))
        if last.type == "input.requested":
            return lost(after) or HOLDS
        detail = f"the agent asked for input and then went on, with {last.type}"
    return Finding(0, detail)


def is_reply(event: AgentEvent) -> bool:
    """Whether the event is an assistant message outside subagents."""
    return event.type == "message" and event.role == "assistant" and not event.parent_call_id


def replies(turns: Turns) -> list[str]:
    """The text of each assistant message outside subagents."""
    return [e.text for turn in turns for e in turn.events if e.type == "message" and is_reply(e)]


def last_reply(turns: Turns) -> str:
    return next(reversed(_last_replies(turns)), "")


def _last_replies(turns: Turns) -> tuple[str, ...]:
    start: tuple[str, ...] = ()
    return fold(turns, _add_replies, start)


def _add_replies(last: tuple[str, ...], turn: Exchange) -> tuple[str, ...]:
    return (*last, *replies([turn]))[-5:]


def _says(turn: Exchange, part: Name) -> bool:
    return any(has_text(text, part) for text in replies([turn]))


def message_includes(turns: Turns, part: Name) -> Finding:
    said = [*_last_replies(turns)]
    if any(has_text(text, part) for text in said) or (len(said) == 5 and first(turns, _says, part)):
        return HOLDS
    if not said:
        return Finding(0, "the agent said nothing")
    detail = _lookalike(part, said).removeprefix("; ") or None
    return Finding(0, detail, show(part), show(said[-1] if len(said) == 1 else said, 1000))


def _marks(turn: Exchange) -> Pairs:
    """Labels the calls, names and ids that the checks on failures look for."""
    for event in turn.events:
        if event.type == "action.result" and event.status_unknown:
            yield "unknown", event.call_id
    for call in turn.tool_calls:
        if call.status == "failed":
            yield "failed tool_calls", call
        if call.tool == "shell":
            yield "shell", call
        if (call.status == "failed" or call.code) and (call.tool == "shell" or is_nameless(call)):
            yield "failed shell" if call.tool == "shell" else "failed nameless", call
    yield from (("failed subagents", call) for call in turn.subagents if call.status == "failed")


def _odd_names(turn: Exchange, kind: Kind) -> Pairs:
    return ((None, call.name) for call in getattr(turn, kind) if not call.name.isascii())


def _of_unknown_status(turns: Turns, calls: Iterable[Call]) -> Iterator[Call]:
    ids = set(index(turns, _marks)["unknown"])
    return (call for call in calls if call.call_id in ids) if ids else iter(())


def _unknown_status(call: Call) -> str:
    return f"the log does not say whether {describe(call)} failed"


def _split(turns: Turns, calls: Calls, wanted: WantedCall) -> tuple[Sequence[Call], str | None, list[Call]]:
    """`wanted.split` of the calls whose status can be matched, and the other calls."""
    asks = wanted.fields.get("status", "pending") != "pending"
    if not (unknown := list(_of_unknown_status(turns, calls.all)) if asks else []):
        return *calls.split(wanted), []
    return *wanted.split(_without(calls.all, unknown)), unknown


def _without(calls: Sequence[Call], unknown: list[Call]) -> list[Call]:
    left_out = set(unknown)
    return [call for call in calls if call not in left_out]


def _might_match(unknown: list[Call], wanted: WantedCall) -> str | None:
    """A reason to doubt, if a call whose status is unknown might match."""
    if not unknown:
        return None
    rest = replace(wanted, fields={key: value for key, value in wanted.fields.items() if key != "status"})
    matching, doubt = rest.split(unknown)
    return _unknown_status(matching[0]) if matching else doubt


def _none_failed(turns: Turns, calls: Iterable[Call], failed: Sequence[Call]) -> Finding:
    if not failed and (unknown := next(_of_unknown_status(turns, calls), None)):
        return Finding(None, _unknown_status(unknown))
    return none_of(turns, failed, "failed")


def not_called(turns: Turns, wanted: WantedCall) -> Finding:
    matching, doubt, unknown = _split(turns, Calls(turns), wanted)
    unsure = _might_match(unknown, wanted)
    finding, doubt = none_of(turns, matching, "it called"), doubt or unsure
    return Finding(None, doubt) if finding.score and doubt else finding


def called(turns: Turns, wanted: WantedCall, n: int | None, kind: Kind = "tool_calls") -> Finding:
    calls = Calls(turns, kind)
    matching, doubt, unknown = _split(turns, calls, wanted)
    unsure = _might_match(unknown, wanted)
    if unsure and (not matching if n is None else len(matching) <= n):
        return Finding(None, unsure)
    if n is not None:
        finding = exactly(turns, len(matching), n, "matching call")
        if matching or finding.score != 0:
            return Finding(None, doubt) if finding.score and doubt else finding
    if matching:
        # A call looks pending when its result is lost.
        return (lost(turns) if wanted.fields.get("status") == "pending" else None) or HOLDS
    if unknown:
        known: Sequence[Call] = _without(calls.all, unknown)
        closest = min(filter(wanted.names, known), key=lambda c: len(wanted.mismatches(c)), default=None)
        odd: Iterable[str] = [call.name for call in known if not call.name.isascii()]
    else:
        known, closest, odd = calls.all, calls.closest(wanted), index(turns, _odd_names, kind)[None]
    if not closest:
        only = f"it called only: {_listed(known, _name)}" if known else "no calls"
        return Finding(0, only + _lookalike(wanted.name, odd))
    return Finding(0, f"closest call: {describe(closest)}   {'; '.join(wanted.mismatches(closest)[:3])}")


def _lookalike(part: Name, texts: Iterable[str]) -> str:
    found = (near_miss(part, text) for text in texts) if isinstance(part, str) else ()
    return next((f"; {each}" for each in found if each), "")


def at_most_calls(turns: Turns, limit: float) -> Finding:
    calls = Calls(turns).all
    if len(calls) <= limit:
        return absence(turns)
    return Finding(0, f"{counted(len(calls), 'call')}: {_listed(calls, _name)}")


def _in_order(
    wanted: Sequence[Any], following: Callable[[Any, Any], Any], seen: Callable[[], str]
) -> Finding:
    """`following(each, item)` is the first item that fits after another or, after None, of all."""
    item = None
    for at, each in enumerate(wanted):
        if (item := following(each, item)) is None:
            after = f" after {show(wanted[at - 1])}" if at else ""
            return Finding(0, f"no {show(each)}{after}; the order was: {seen() or 'nothing'}")
    return HOLDS


def tool_order(turns: Turns, wanted: Sequence[WantedCall]) -> Finding:
    calls = Calls(turns)
    finding = _in_order(wanted, calls.next_named, lambda: _listed(calls.all, _name, 20))
    return _also_by_time(turns, finding, wanted, lambda e, each: e.type == "action.called" and each.names(e))


def _by_type(turn: Exchange) -> Pairs:
    for at, event in enumerate(turn.events):
        yield None, (item := (event.type, turn, at))
        yield event.type, item


def event_order(turns: Turns, types: Sequence[str]) -> Finding:
    events = index(turns, _by_type)
    place = partial(events.place, None)

    def following(kind: str, item: Hashable) -> Any:
        at = bisect_right(events[kind], place(item), key=place) if item else 0
        return events[kind][at] if at < len(events[kind]) else None

    finding = _in_order(types, following, lambda: _listed(events[None], lambda item: item[0], 20))
    return _also_by_time(turns, finding, types, lambda event, kind: event.type == kind)


def _also_by_time(
    turns: Turns, finding: Finding, wanted: Sequence[Any], fits: Callable[[Any, Any], bool]
) -> Finding:
    """Withdraws an order that holds only because an event arrived later than it happened."""
    if finding.score and first(turns, _has_late_events):
        start: tuple[datetime | None, bool] = None, True
        events: Iterable[AgentEvent] = (event for turn in turns for event in turn.events)
        rest = iter(events if fold(turns, _note_times, start)[1] else sorted(events, key=attrgetter("time")))
        if not all(any(fits(event, each) for event in rest) for each in wanted):
            return Finding(None, "the events arrived in this order, but their times say otherwise")
    return finding


def _has_late_events(turn: Exchange) -> bool:
    return turn.late and bool(turn.events)


def _note_times(state: tuple[datetime | None, bool], turn: Exchange) -> tuple[datetime | None, bool]:
    """The time of the last event, and whether the times have only risen."""
    last, rising = state
    for event in turn.events:
        last, rising = event.time, rising and (last is None or last <= event.time)
    return last, rising


def no_failed_actions(turns: Turns) -> Finding:
    marks = index(turns, _marks)
    calls = chain(Calls(turns).all, Calls(turns, "subagents").all)
    return _none_failed(turns, calls, [*marks["failed tool_calls"], *marks["failed subagents"]])


def no_failed_shell_commands(turns: Turns) -> Finding:
    marks = index(turns, _marks)
    finding = _none_failed(turns, marks["shell"], marks["failed shell"])
    if finding.score and marks["failed nameless"]:
        return Finding(None, "a call failed, and the adapter gave no name for it")
    return finding


def events_satisfy(turns: Turns, predicate: Callable[[list[AgentEvent]], object]) -> Finding:
    match = ask(predicate, copy_of(events_of(turns)))
    return (lost(turns) or HOLDS) if match.score else Finding(0, match.detail)


def events_of(turns: Turns) -> list[AgentEvent]:
    return [event for turn in turns for event in turn.events]


def event(turns: Turns, kind: str, n: int | None) -> Finding:
    found = len(index(turns, _by_type)[kind])
    if n is not None:
        return exactly(turns, found, n, f"{kind} event")
    return HOLDS if found else Finding(0, f"no {kind} event")


def usage_of(turns: Turns) -> Usage | None:
    return fold(turns, _add_usage, None)


def _add_usage(total: Usage | None, turn: Exchange) -> Usage | None:
    return add_usage([total, *turn.record.usage])


def _no_price(_: ModelUsage) -> None:
    return None


def max_tokens(turns: Turns, limit: float) -> Finding:
    total = spend_in(turns, _no_price) or Spend()
    used = total.usage.total_tokens or 0 if total.usage else 0
    if used <= limit and not total.usage_complete and (unknown := first(turns, _lacks_tokens)):
        some = any(each.total_tokens is not None for each in unknown.record.usage)
        why = "reported only a part of its usage" if some else "reported no token counts"
        return _unknown_spend(unknown, why)
    return Finding(used <= limit, f"used {used:,} tokens")


def _lacks_tokens(turn: Exchange) -> bool:
    return is_billed(turn) and not turn.record.spend(_no_price).usage_complete


def max_cost(turns: Turns, limit: float, price: Pricer) -> Finding:
    total = spend_in(turns, price) or Spend()
    cost, most = total.cost or 0, total.cost_at_most
    if not reaches(limit, cost):
        return Finding(0, f"cost ${cost:.10g}")
    if most is None:
        unknown = first(turns, _lacks_cost, price)
        assert unknown
        return _unknown_spend(unknown, _why_unpriced(unknown.record, price))
    if total.cost_complete:
        return Finding(1, f"cost ${cost:.6g}")
    between = f"cost between ${cost:.6g} and ${most:.6g}, since only the sum of its requests was reported"
    return Finding(1 if reaches(limit, most) else None, between)


def _lacks_cost(turn: Exchange, price: Pricer) -> bool:
    return is_billed(turn) and turn.record.spend(price).cost_at_most is None


def _unknown_spend(turn: Exchange, why: str) -> Finding:
    record = turn.record
    if record.coverage == "partial" and turn.late:
        return Finding(None, f"usage may have been lost after turn {record.turn}: {record.coverage_note}")
    return Finding(None, f"turn {record.turn} {why}")


def _why_unpriced(record: TurnRecord, price: Pricer) -> str:
    counts = [each for each in record.usage if each.total_tokens is not None]
    for each in counts:
        if price(each) is None:
            return f"has no price for {each.model or 'an unnamed model'}"
    return "reported only a part of its usage" if counts else "reported no usage"


def max_duration(turns: Turns, limit: float) -> Finding:
    seconds = fold(turns, _add_duration, 0.0) / 1000
    within = reaches(limit, seconds)
    if within and first(turns, _is_running):
        return Finding(None, "a turn is still running")
    return Finding(within, f"took {seconds:.3g} s")


def _add_duration(total: float, turn: Exchange) -> float:
    return total + turn.record.duration_ms


def _is_running(turn: Exchange) -> bool:
    return turn.record.status == "running"


def _listed(items: Sequence[Any], name_of: Callable[[Any], str], most: int = 8) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(name_of, items[:most])) + more
