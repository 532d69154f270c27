"""An attempt's running totals, which cost no more to ask for as its conversation grows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from niceeval.model.folds import fold
from niceeval.model.transcript import Transcript
from niceeval.model.turns import Exchange, ToolCall
from niceeval.model.usage import ModelUsage, Pricer, Spend

# An infinite cost is no fraction, and this is over any limit.
_MOST_DOLLARS = 1e300


def spend_in(turns: Sequence[Exchange], price: Pricer) -> Spend | None:
    """The total spend of the exchanges that are billed, or None if none is."""
    return fold(turns, _add_spend, None, price)


def is_billed(turn: Exchange) -> bool:
    """Whether its usage counts. A turn with none is unknown, but late events need none."""
    return not turn.late or bool(turn.record.usage)


def _add_spend(total: Spend | None, turn: Exchange, price: Pricer) -> Spend | None:
    if not is_billed(turn):
        return total
    spend = turn.record.spend(price)
    return Spend.total([total, spend]) if total else spend


class Tally:
    """The tool calls, known tokens and known dollars of a transcript's turns and late evidence."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._calls: set[ToolCall] = set()
        self._parts: dict[Exchange, _Part] = {}
        self._turns = self._late = 0
        self._provisional = False
        self._dollars = Fraction()
        self.tokens = 0

    @property
    def tool_calls(self) -> int:
        return len(self._calls)

    @property
    def cost(self) -> float:
        return round(float(self._dollars), 12)

    def update(self, price: Pricer, turn: Exchange | None = None) -> None:
        """Takes in what is new: in any running turn or, if it is given, only in that one.

        Late evidence and the ends of turns are always taken in. Usage may be provisional if no turn is given.
        """
        transcript = self._transcript
        # The last batch may have grown.
        due = [*transcript.ended[self._turns :], *transcript.late[max(self._late - 1, 0) :]]
        self._turns, self._late = len(transcript.ended), len(transcript.late)
        if turn is None or self._provisional:
            due += transcript.running
        elif not turn.closed:
            due.append(turn)
        self._provisional = turn is None
        for exchange in dict.fromkeys(due):
            self._take(exchange, price)

    def _take(self, exchange: Exchange, price: Pricer) -> None:
        part = self._parts.get(exchange) or self._parts.setdefault(exchange, _Part())
        calls = reversed(exchange.tool_calls)
        self._calls.update(next(calls) for _ in range(len(exchange.tool_calls) - part.calls))
        part.calls = len(exchange.tool_calls)
        tokens, cost = part.tokens, part.cost
        part.bill(exchange.record.usage, price)
        self.tokens += part.tokens - tokens
        if part.cost != cost:
            self._dollars += Fraction(part.cost) - Fraction(cost)


@dataclass(frozen=True, slots=True)
class _Sum:
    """Some usage entries, added up as `Spend.of` does."""

    tokens: int = 0
    stated: float = 0
    estimated: dict[str | None, float] = field(default_factory=dict)
    """By model, the price of the entries since its last total."""

    def plus(self, entries: Iterable[ModelUsage], price: Pricer) -> _Sum:
        tokens, stated, estimated = self.tokens, self.stated, dict(self.estimated)
        for entry in entries:
            tokens += entry.total_tokens or 0
            if entry.cost_usd is None:
                estimated[entry.model] = estimated.get(entry.model, 0) + (price(entry) or 0)
            else:
                stated += price(entry) or 0
                if entry.is_total:
                    estimated.pop(entry.model, None)
        return _Sum(tokens, stated, estimated)


@dataclass(slots=True)
class _Part:
    """What has been counted of one exchange."""

    calls: int = 0
    tokens: int = 0
    cost: float = 0
    _entries: list[ModelUsage] | None = None
    _summed: int = 0
    _sum: _Sum = field(default_factory=_Sum)

    def bill(self, entries: list[ModelUsage], price: Pricer) -> None:
        """A list of usage may be replaced, or added to, or have its last entry replaced."""
        if entries is not self._entries:
            self._entries, self._summed, self._sum = entries, 0, _Sum()
        if fixed := entries[self._summed : -1]:
            self._summed, self._sum = self._summed + len(fixed), self._sum.plus(fixed, price)
        whole = self._sum.plus(entries[-1:], price)
        self.tokens = whole.tokens
        self.cost = min(round(whole.stated + sum(whole.estimated.values()), 12), _MOST_DOLLARS)
