"""Token counts and costs, and how they add up when some are unknown."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pydantic import NonNegativeFloat, NonNegativeInt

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
        """The sum of the four token counts, or None if both input and output are unknown."""
        if self.input_tokens is None and self.output_tokens is None:
            return None
        return (
            (self.input_tokens or 0)
            + (self.output_tokens or 0)
            + (self.cache_read_tokens or 0)
            + (self.cache_write_tokens or 0)
        )


class ModelUsage(Usage):
    """The usage of one model."""

    model: str | None = None
    cost_usd: NonNegativeFloat | None = None
    """The cost in dollars, as the provider reported it."""


Pricer = Callable[[ModelUsage], float | None]


def add_usage(parts: Iterable[Usage | None]) -> Usage | None:
    """The sum of what is known, or None if nothing is."""
    given = [part for part in parts if part is not None]
    known = [part for part in given if part.total_tokens is not None]
    requests = [part.requests for part in given if part.requests is not None]
    if not known:
        return Usage(requests=sum(requests)) if requests else None
    return Usage(
        input_tokens=sum(part.input_tokens or 0 for part in known),
        output_tokens=sum(part.output_tokens or 0 for part in known),
        cache_read_tokens=sum(part.cache_read_tokens or 0 for part in known),
        cache_write_tokens=sum(part.cache_write_tokens or 0 for part in known),
        requests=sum(requests) if requests else None,
    )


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

    @classmethod
    def of(cls, entries: list[ModelUsage], price: Pricer, *, final: bool = True) -> Spend:
        """One turn's or call's spend. With no entries it is unknown, not free."""
        costs = [price(entry) for entry in entries]
        whole = final and bool(entries)
        return cls(
            add_usage(entries),
            add_costs(costs),
            whole and all(entry.total_tokens is not None for entry in entries),
            whole and None not in costs,
        )

    @classmethod
    def total(cls, parts: list[Spend]) -> Spend:
        """The sum of several spends, which is complete only if all of them are."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            add_usage(part.usage for part in parts),
            add_costs(part.cost for part in parts),
            all(part.usage_complete for part in parts),
            all(part.cost_complete for part in parts),
        )
