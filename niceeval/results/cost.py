"""Turns tokens into dollars."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from pydantic import NonNegativeFloat

from niceeval.model import ModelUsage, Options


class Price(Options):
    """A model's prices, in dollars for a million tokens."""

    input: NonNegativeFloat
    """For input tokens that are not cached."""
    output: NonNegativeFloat
    """For output tokens, reasoning included."""
    cache_read: NonNegativeFloat | None = None
    """For tokens read from the prompt cache. By default, the same as `input`."""
    cache_write: NonNegativeFloat | None = None
    """For tokens written to the prompt cache. By default, the same as `input`."""


@dataclass(frozen=True, slots=True)
class _Tier:
    """A price that applies from some length of input."""

    above: int
    """It applies to a request whose input, cached tokens included, is longer than this."""
    price: Price
    per_request: float = 0


class PriceList:
    """Prices usage: by its reported cost, else the user's prices, else the table of genai-prices."""

    def __init__(self, pricing: Mapping[str, Price] | None = None) -> None:
        self._pricing = dict(pricing or {})
        self._tiers: dict[str, list[_Tier]] = {}
        self.unpriced: set[str] = set()
        """The models that had tokens but no price."""

    def cost(self, usage: ModelUsage) -> float | None:
        """The cost of the usage in dollars, or None if the tokens or the price are unknown."""
        if usage.cost_usd is not None:
            return usage.cost_usd
        if usage.total_tokens is None:
            return None
        model = usage.model or ""
        if model not in self._tiers:
            self._tiers[model] = self._look_up(model)
        if tiers := self._tiers[model]:
            return _bill(usage, tiers)
        if model:
            self.unpriced.add(model)
        return None

    def _look_up(self, model: str) -> list[_Tier]:
        globbed = (price for glob, price in self._pricing.items() if fnmatchcase(model, glob))
        if price := self._pricing.get(model) or next(globbed, None):
            return [_Tier(-1, price)]
        return _from_table(model) if model else []


def _bill(usage: ModelUsage, tiers: list[_Tier]) -> float:
    fresh, read, written = (
        usage.input_tokens or 0,
        usage.cache_read_tokens or 0,
        usage.cache_write_tokens or 0,
    )
    # An entry adds up many requests, so its mean request picks the tier. With no count, the lowest.
    length = (fresh + read + written) / usage.requests if usage.requests else 0
    tier = next(tier for tier in tiers if length > tier.above)
    price = tier.price
    millionths = (
        fresh * price.input
        + (usage.output_tokens or 0) * price.output
        + read * (price.input if price.cache_read is None else price.cache_read)
        + written * (price.input if price.cache_write is None else price.cache_write)
    )
    return millionths / 1e6 + tier.per_request * (usage.requests or 1)


def _from_table(model: str) -> list[_Tier]:
    """The model's tiers, longest first, or none if the table has no price for its tokens."""
    listed = _listing(model)
    if listed is None or listed.input_mtok is None:
        return []
    rates = {name: getattr(listed, f"{name}_mtok") for name in Price.model_fields}
    rates["output"] = rates["output"] or 0  # As for embeddings.
    starts = {tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())}
    return [
        _Tier(
            above,
            Price(**{name: _rate(rate, above) for name, rate in rates.items() if rate is not None}),
            _rate(listed.requests_kcount or 0, above) / 1000,
        )
        for above in sorted({-1, *starts}, reverse=True)
    ]


def _listing(model: str) -> Any:
    from genai_prices import Usage, calc_price

    # The table takes provider and model apart, where people write `provider/model` or `provider:model`.
    prefixed = re.fullmatch(r"([\w-]+)[/:](.+)", model)
    readings: list[tuple[str | None, str]] = [(prefixed[1], prefixed[2])] if prefixed else []
    for provider, name in [*readings, (None, model)]:
        try:
            return calc_price(Usage(), name, provider_id=provider).model_price
        except LookupError:
            continue
    return None


def _rate(rate: Any, above: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= above]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
