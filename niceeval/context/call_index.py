"""Finds the calls that an assertion asks about, without reading all of a long conversation's."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from niceeval.context.calls import Call, Name, WantedCall, is_nameless
from niceeval.context.tool_names import bare_name, plain
from niceeval.expect.compare import UNSURE, values_at
from niceeval.model import Exchange, ToolCall
from niceeval.model.folds import fold, index

Kind = Literal["tool_calls", "subagents"]
Pairs = Iterator[tuple[Hashable, Any]]

FEW = 16
"""So many calls are quicker to read than to index."""

_LITERALS = (str, int, float, bool)
_LONGEST_NAME = 512


@dataclass(frozen=True, slots=True)
class _Question:
    """A wanted call as the key of a fold. It has no predicate or matcher, so its answers can be kept."""

    key: Hashable
    wanted: WantedCall = field(compare=False)


class Calls:
    """The tool calls or the subagent calls of some turns. A call that spans two turns is listed once."""

    def __init__(self, turns: Sequence[Exchange], kind: Kind = "tool_calls") -> None:
        self._turns, self._kind = turns, kind
        self._index = index(turns, _each, kind)
        self.all: Sequence[Call] = self._index[None]

    def named(self, wanted: WantedCall) -> Sequence[Call]:
        """The calls that have the wanted name."""
        if len(self.all) <= FEW:
            return [call for call in self.all if wanted.names(call)]
        if isinstance(name := wanted.name, str):
            by_name = index(self._turns, _by_name, self._kind, wanted.servers)
            if plain(name) == name or not by_name["bare", plain(name)]:
                return by_name[name]
        return index(self._turns, _with_name, self._kind, name, wanted.servers)[None]

    def next_named(self, wanted: WantedCall, after: Call | None) -> Call | None:
        """The first call of the wanted name, or the first that came `after` another."""
        named = self.named(wanted)
        at = bisect_right(named, self._place(after), key=self._place) if after else 0
        return named[at] if at < len(named) else None

    def split(self, wanted: WantedCall) -> tuple[Sequence[Call], str | None]:
        """What `wanted.split` makes of all the calls."""
        if len(self.all) <= FEW:
            return wanted.split(self.all)
        question, named = _question(wanted), self.named(wanted)
        nameless = index(self._turns, _nameless, self._kind)[None]
        narrower = self._narrowed(wanted).values() if question and len(named) > FEW else ()
        fewest = min([named, *narrower], key=len)
        if not question or len(fewest) + len(nameless) <= FEW:
            return wanted.split(sorted({*fewest, *nameless}, key=self._place))
        judged = index(self._turns, _judged, self._kind, question)
        return judged["matches"], next(iter(judged["doubts"]), None)

    def closest(self, wanted: WantedCall) -> Call | None:
        """The first call of the wanted name that differs in the fewest places, given that none matches."""
        named, question = self.named(wanted), _question(wanted)

        def distance(call: Call) -> tuple[int, int]:
            return len(wanted.mismatches(call)), self._place(call)

        if not question or len(named) <= FEW:
            return min(named, key=distance, default=None)
        # A call that is in none of these differs in each of their places.
        narrowed = self._narrowed(wanted).values()
        near = [call for calls in narrowed for call in calls if wanted.names(call)]
        for call in named[:FEW]:
            near.append(call)
            if distance(call)[0] <= max(len(narrowed), 1):
                return min(near, key=distance)
        start: tuple[int, Call] | None = None
        found = fold(self._turns, _closer, start, self._kind, question)
        return found[1] if found else None

    def lookalike(self, wanted: WantedCall) -> Call | None:
        """The first call that `wanted.resembles`."""
        calls = self.all
        if len(calls) > FEW and isinstance(wanted.name, str):
            by_ending = index(self._turns, _by_ending)
            names = {*by_ending[plain(wanted.name)], *by_ending[None]}
            calls = sorted((by_ending[each][0] for each in names), key=self._place)
        return next(filter(wanted.resembles, calls), None) if isinstance(wanted.name, str) else None

    def _place(self, call: Call) -> int:
        return self._index.place(None, call)

    def _narrowed(self, wanted: WantedCall) -> dict[Hashable, Sequence[Call]]:
        """For each place where few calls can have the wanted value, those calls."""
        found: dict[Hashable, Sequence[Call]] = {}
        for name in wanted.fields.keys() & ("input", "output", "target"):
            for path, value in _literals(wanted.fields[name]):
                by_value = index(self._turns, _by_value, self._kind, name, path)
                if len(by_value[value]) + len(by_value[UNSURE]) <= FEW:
                    # Only an input is sure to be an object, whose keys each differ on their own.
                    found[name, path[: name == "input"]] = [*by_value[value], *by_value[UNSURE]]
        return found


def _each(turn: Exchange, kind: Kind) -> Pairs:
    return ((None, call) for call in getattr(turn, kind))


def _nameless(turn: Exchange, kind: Kind) -> Pairs:
    return ((None, call) for call in getattr(turn, kind) if is_nameless(call))


def _with_name(turn: Exchange, kind: Kind, name: Name, servers: tuple[str, ...]) -> Pairs:
    return ((None, call) for call in filter(WantedCall(name, {}, servers).names, getattr(turn, kind)))


def _by_name(turn: Exchange, kind: Kind, servers: tuple[str, ...]) -> Pairs:
    for call in getattr(turn, kind):
        yield call.name, call
        if isinstance(call, ToolCall):
            bare = bare_name(call.name, servers)
            yield from ((each, call) for each in (call.tool, bare) if each and each != "unknown")
            if bare is not None:
                yield ("bare", bare), call
                if bare == "unknown":
                    yield bare, call


def _by_ending(turn: Exchange) -> Pairs:
    """Lists each tool's names under what follows any `_` in them, and its calls under its names."""
    for call in turn.tool_calls:
        names, text = (call.name, call.tool), plain(call.name)
        yield names, call
        if len(text) > _LONGEST_NAME:
            yield None, names
        else:
            yield from ((text[found.end() :], names) for found in re.finditer("_", text))


def _by_value(turn: Exchange, kind: Kind, name: str, path: tuple[str, ...]) -> Pairs:
    for call in getattr(turn, kind):
        if name == "target":
            values: Iterable[Hashable] = call.targets if call.targets and not path else [UNSURE]
        else:
            values = values_at(getattr(call, name), path)
        yield from ((value, call) for value in values)


def _judged(turn: Exchange, kind: Kind, question: _Question) -> Pairs:
    matching, doubt = question.wanted.split(getattr(turn, kind))
    yield from (("matches", call) for call in matching)
    if doubt:
        yield "doubts", doubt


def _closer(
    best: tuple[int, Call] | None, turn: Exchange, kind: Kind, question: _Question
) -> tuple[int, Call] | None:
    for call in filter(question.wanted.names, getattr(turn, kind)):
        if best and best[0] <= 1:
            break
        if (distance := len(question.wanted.mismatches(call))) and (not best or distance < best[0]):
            best = distance, call
    return best


def _literals(wanted: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Hashable]]:
    """The plain values in what is wanted, each with the keys that lead to it."""
    if type(wanted) in _LITERALS:
        yield path, wanted
    elif type(wanted) is dict:
        for key, value in wanted.items():
            yield from _literals(value, (*path, key))


def _question(wanted: WantedCall) -> _Question | None:
    try:
        fields = _frozen(wanted.fields)
    except (TypeError, RecursionError):
        return None
    return _Question((wanted.name, fields, wanted.servers), wanted)


def _frozen(value: Any) -> tuple[type, Any]:
    """A key for a value that matches alike each time. Raises TypeError for any other."""
    kind = type(value)
    if kind is dict:
        return kind, tuple((_frozen(key), _frozen(each)) for key, each in value.items())
    if kind in (list, tuple):
        return kind, tuple(map(_frozen, value))
    if value is None or kind in (*_LITERALS, re.Pattern, type):
        return kind, value
    raise TypeError
