"""Folds over a conversation that take up where they left off, so that asking again costs only what is new.

`fold` and `index` give the same answer for a plain list of exchanges, which they read whole, as for a `View`.
Their functions must depend on nothing but the exchange and the other arguments, which must be hashable.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, TypeVar, cast

from niceeval.model.turns import Exchange, SubagentCall, ToolCall

S = TypeVar("S")

MAX_MEMOS = 256


class Index:
    """Items by label, each once under a label, in the order in which they first came."""

    __slots__ = ("_lists", "_places")

    def __init__(self) -> None:
        self._lists: dict[Hashable, list[Any]] = {}
        self._places: dict[tuple[Hashable, Any], int] = {}

    def __getitem__(self, label: Hashable) -> Sequence[Any]:
        return self._lists.get(label, ())

    def place(self, label: Hashable, item: Hashable) -> int:
        """A number that is higher for an item that came later."""
        return self._places[label, item]

    def add(self, pairs: Iterable[tuple[Hashable, Any]]) -> int:
        """Adds items, each after its label, and returns the size that `truncate` can go back to."""
        places = self._places
        for pair in pairs:
            if pair not in places:
                places[pair] = len(places)
                self._lists.setdefault(pair[0], []).append(pair[1])
        return len(places)

    def truncate(self, size: int) -> None:
        while len(self._places) > size:
            (label, _), _ = self._places.popitem()
            self._lists[label].pop()


@dataclass(slots=True)
class _Memo:
    states: list[Any]
    """The fold's state before any exchange, and after each."""
    valid: int = 0
    """For how many of the track's first exchanges the states still hold."""
    index: Index | None = None


@dataclass(slots=True, eq=False)
class Track:
    """A list of exchanges that only grows, with the folds that have been made of it."""

    exchanges: list[Exchange] = field(default_factory=list)
    _closed: int = 0
    """How many of the first exchanges are closed. Only their pending calls can still change."""
    _pending: dict[ToolCall | SubagentCall, int] = field(default_factory=dict)
    """Those calls, each with the position of its exchange."""
    _memos: dict[Hashable, _Memo] = field(default_factory=dict)

    def view(self, size: int | None = None, then: Sequence[Exchange] = ()) -> View:
        """The first `size` exchanges or all of them, and `then` some others, as they are now."""
        exchanges = self.exchanges
        while self._closed < len(exchanges) and exchanges[self._closed].closed:
            for call in _pending_in(exchanges[self._closed]):
                self._pending.setdefault(call, self._closed)
            self._closed += 1
        if ended := [call for call in self._pending if call.status != "pending"]:
            changed = min(map(self._pending.pop, ended))
            for memo in self._memos.values():
                memo.valid = min(memo.valid, changed)
        return View(self, len(exchanges) if size is None else size, then)

    def pending(self) -> list[ToolCall | SubagentCall]:
        """The calls that had no result at the latest `view`."""
        return [*self._pending, *chain.from_iterable(map(_pending_in, self.exchanges[self._closed :]))]

    def forget(self) -> None:
        """Frees the folds."""
        self._memos.clear()

    def _memo(self, key: Hashable, start: Any) -> _Memo:
        # The one that was used longest ago is first, and makes room.
        memo = self._memos.pop(key) if key in self._memos else _Memo([start])
        self._memos[key] = memo
        if len(self._memos) > MAX_MEMOS:
            del self._memos[next(iter(self._memos))]
        return memo


class View(Sequence[Exchange]):
    """Some exchanges, most of which are the start of a track. It is to be read at once, and not kept."""

    __slots__ = ("_size", "_then", "_track")

    def __init__(self, track: Track, size: int, then: Sequence[Exchange]) -> None:
        self._track, self._size, self._then = track, size, then

    def __len__(self) -> int:
        return self._size + len(self._then)

    def __iter__(self) -> Iterator[Exchange]:
        return chain(islice(self._track.exchanges, self._size), self._then)

    def __getitem__(self, at: Any) -> Any:
        found = range(len(self))[at]
        if isinstance(found, range):
            return [self[each] for each in found]
        return self._track.exchanges[found] if found < self._size else self._then[found - self._size]

    def _advance(self, memo: _Memo, step: Callable[[Any, Exchange], Any]) -> Any:
        memo.valid = kept = min(memo.valid, self._size)
        states = memo.states
        del states[kept + 1 :]
        if memo.index is not None:
            memo.index.truncate(states[-1])
        for exchange in (*self._track.exchanges[kept : self._size], *self._then):
            states.append(step(states[-1], exchange))
        memo.valid = min(self._size, self._track._closed)
        return states[-1]


def fold(turns: Sequence[Exchange], step: Callable[..., S], start: S, *arguments: Hashable) -> S:
    """The state after `step(state, exchange, *arguments)` for each exchange. No state may be changed."""
    if type(turns) is View:
        memo = turns._track._memo((step, *arguments), start)
        return cast(S, turns._advance(memo, lambda state, exchange: step(state, exchange, *arguments)))
    for exchange in turns:
        start = step(start, exchange, *arguments)
    return start


def index(
    turns: Sequence[Exchange], pairs_of: Callable[..., Iterable[tuple[Hashable, Any]]], *arguments: Hashable
) -> Index:
    """The labels and items of `pairs_of(exchange, *arguments)`. It holds until it is next asked for."""
    if type(turns) is not View:
        (whole := Index()).add(pair for exchange in turns for pair in pairs_of(exchange, *arguments))
        return whole
    memo = turns._track._memo((pairs_of, *arguments), 0)
    kept = memo.index = memo.index or Index()
    turns._advance(memo, lambda _, exchange: kept.add(pairs_of(exchange, *arguments)))
    return kept


def first(turns: Sequence[Exchange], holds: Callable[..., object], *arguments: Hashable) -> Exchange | None:
    """The first exchange for which `holds(exchange, *arguments)` is true."""
    return fold(turns, _keep_first, None, holds, *arguments)


def _keep_first(
    found: Exchange | None, exchange: Exchange, holds: Callable[..., object], *arguments: Hashable
) -> Exchange | None:
    return found or (exchange if holds(exchange, *arguments) else None)


def _pending_in(exchange: Exchange) -> list[ToolCall | SubagentCall]:
    calls: list[ToolCall | SubagentCall] = [*exchange.tool_calls, *exchange.subagents]
    return [call for call in calls if call.status == "pending"]
