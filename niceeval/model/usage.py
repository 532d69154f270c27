"""Token counts and costs, and how they add up when some are unknown."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from niceeval.model.base import Record


class Usage(Record):
    """Token counts that do not overlap: input leaves out cached tokens, and output includes reasoning."""

    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    cache_read_tokens: NonNegativeInt | None = None
    cache_write_tokens: NonNegativeInt | None = None
    requests: NonNegativeInt | None = None

    @property
    def total_tokens(self) -> int | None:
        """The sum of the token counts that are known, or None if none is."""
        cached = self.cache_read_tokens or self.cache_write_tokens
        if self.input_tokens is None and self.output_tokens is None and not cached:
            return None
        return (
            (self.input_tokens or 0)
            + (self.output_tokens or 0)
            + (self.cache_read_tokens or 0)
            + (self.cache_write_tokens or 0)
        )

    @property
    def complete(self) -> bool:
        """Whether both input and output are known. Absent cache counts mean that no cache was used."""
        return self.input_tokens is not None and self.output_tokens is not None


class ModelUsage(Usage):
    """The usage of one model."""

    model: str | None = None
    cost_usd: NonNegativeFloat | None = None
    """The cost of this entry in dollars, as the provider reported it."""
    cache_write_1h_tokens: NonNegativeInt | None = Field(
        default=None, alias="cacheWrite1hTokens", exclude_if=lambda count: count is None
    )
    """The part of `cache_write_tokens` that is kept for an hour, which costs more."""

    @property
    def is_total(self) -> bool:
        """Whether its cost stands for the model's earlier entries: it came alone, or with 0 requests."""
        alone = self.requests is None and self.total_tokens is None
        return self.cost_usd is not None and (alone or self.requests == 0)


class AtLeast(float):
    """A cost that is only a lower bound. `ceiling` is the most that it can be, if that is known."""

    ceiling: float | None

    def __new__(cls, cost: float, ceiling: float | None = None) -> Self:
        bound = super().__new__(cls, cost)
        bound.ceiling = ceiling
        return bound


Pricer = Callable[[ModelUsage], float | None]
"""Gives the dollars for some usage: a number, an `AtLeast`, or None if they are unknown."""


def add_usage(parts: Iterable[Usage | None]) -> Usage | None:
    """The sum of what is known, or None if nothing is."""
    given = [part for part in parts if part is not None]
    known = [part for part in given if part.total_tokens is not None]
    requests = [part.requests for part in given if part.requests is not None]
    if not known:
        return Usage(requests=sum(requests)) if requests else None
    return Usage(
        input_tokens=_add_counts(part.input_tokens for part in known),
        output_tokens=_add_counts(part.output_tokens for part in known),
        cache_read_tokens=sum(part.cache_read_tokens or 0 for part in known),
        cache_write_tokens=sum(part.cache_write_tokens or 0 for part in known),
        requests=sum(requests) if requests else None,
    )


def _add_counts(parts: Iterable[int | None]) -> int | None:
    known = [part for part in parts if part is not None]
    return sum(known) if known else None


def add_costs(parts: Iterable[float | None]) -> float | None:
    """The sum of what is known, or None if nothing is."""
    known = [part for part in parts if part is not None]
    # Rounding keeps 0.1 + 0.2 within a limit of 0.3.
    return round(sum(known), 12) if known else None


@dataclass(frozen=True, slots=True)
class Spend:
    """What some work used. Where a part is unknown, the figure is a lower bound and is marked so."""

    usage: Usage | None = None
    cost: float | None = None
    usage_complete: bool = True
    cost_complete: bool = True
    cost_ceiling: float | None = None
    """The most that an incomplete cost can be. It is known when only the price tier is in doubt."""

    @property
    def cost_at_most(self) -> float | None:
        """The cost if it is complete, else its ceiling. None if it could be any amount."""
        return (self.cost or 0) if self.cost_complete else self.cost_ceiling

    @classmethod
    def of(cls, entries: list[ModelUsage], price: Pricer, *, final: bool = True) -> Spend:
        """One turn's or call's spend. With no entries it is unknown, not free."""
        last_total = {entry.model: n for n, entry in enumerate(entries) if entry.is_total}
        costs = [
            price(entry)
            for n, entry in enumerate(entries)
            if entry.cost_usd is not None or n > last_total.get(entry.model, -1)
        ]
        whole = final and bool(entries)
        exact = whole and not any(cost is None or isinstance(cost, AtLeast) for cost in costs)
        ceilings = [cost.ceiling if isinstance(cost, AtLeast) else cost for cost in costs]
        # A total that comes after the requests' tokens need not repeat them.
        counted = {entry.model for entry in entries if entry.complete}
        return cls(
            add_usage(entries),
            add_costs(costs),
            whole and all(entry.complete or (entry.is_total and entry.model in counted) for entry in entries),
            exact,
            _add_ceilings(ceilings) if whole and not exact else None,
        )

    @classmethod
    def total(cls, parts: list[Spend]) -> Spend:
        """The sum of several spends, which is complete only if all of them are."""
        if len(parts) == 1:
            return parts[0]
        exact = all(part.cost_complete for part in parts)
        return cls(
            add_usage(part.usage for part in parts),
            add_costs(part.cost for part in parts),
            all(part.usage_complete for part in parts),
            exact,
            None if exact else _add_ceilings([part.cost_at_most for part in parts]),
        )


def _add_ceilings(parts: list[float | None]) -> float | None:
    return None if None in parts else add_costs(parts)
