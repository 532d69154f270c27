"""Turns tokens into dollars."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from pydantic import NonNegativeFloat

from niceeval.model import ModelUsage, Options
from niceeval.model.usage import AtLeast

_LOCAL_SERVER = re.compile(r"(ollama\w*|lm[_-]?studio|llama[._-]?cpp|llamafile|(hosted_)?vllm|local)[/:]")
_BEDROCK_ID = re.compile(r"arn:aws[\w-]*:bedrock:|([a-z-]+\.){1,2}[a-z]")
# A size, a tag or a file format, as in `deepseek-r1:8b`.
_VARIANT = re.compile(r"(?<![\d.])[\d.]+b\b|:(?:latest|free|cloud)\b|gguf")
# These host many vendors' models, under ids that have such parts.
_CATALOGUES = ("aws", "openrouter")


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
    cache_write_1h: NonNegativeFloat | None = None
    """For tokens written to the prompt cache for an hour. By default, the same as `cache_write`."""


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
        """The cost of the usage in dollars, or None if the tokens or the price are unknown.

        It is an `AtLeast` if some of the tokens are unknown, or if their price tier is.
        """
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
    length = (usage.input_tokens or 0) + (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
    costs = [_bill_at(usage, tier) for tier in tiers if length > tier.above]
    if usage.requests == 1:
        costs = costs[:1]
    # A sum of requests does not say how long each was, so any tier that the sum reaches may apply.
    if not usage.complete:
        return AtLeast(min(costs))
    return costs[0] if min(costs) == max(costs) else AtLeast(min(costs), max(costs))


def _bill_at(usage: ModelUsage, tier: _Tier) -> float:
    price = tier.price
    read_rate = price.input if price.cache_read is None else price.cache_read
    write_rate = price.input if price.cache_write is None else price.cache_write
    hour_rate = write_rate if price.cache_write_1h is None else price.cache_write_1h
    for_an_hour = usage.cache_write_1h_tokens or 0
    millionths = (
        (usage.input_tokens or 0) * price.input
        + (usage.output_tokens or 0) * price.output
        + (usage.cache_read_tokens or 0) * read_rate
        + max((usage.cache_write_tokens or 0) - for_an_hour, 0) * write_rate
        + for_an_hour * hour_rate
    )
    return millionths / 1e6 + tier.per_request * (1 if usage.requests is None else usage.requests)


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

    for provider, name in _readings(model.lower()):
        try:
            found = calc_price(Usage(), name, provider_id=provider)
        except LookupError:
            continue
        # The table matches by prefix, and would give a small local model its hosted namesake's price.
        variant = set(_VARIANT.findall(name)) - set(_VARIANT.findall(found.model.id.lower()))
        return None if variant and found.provider.id not in _CATALOGUES else found.model_price
    return None


def _readings(model: str) -> list[tuple[str | None, str]]:
    """The providers and models that a name may stand for, the likeliest first."""
    if _LOCAL_SERVER.match(model):
        return []
    if _BEDROCK_ID.match(model):
        return [("aws", model), (None, model)]
    # The table takes provider and model apart, where people write `provider/model` or `provider:model`.
    if prefixed := re.fullmatch(r"([\w-]+)[/:](.+)", model):
        return [(prefixed[1], prefixed[2]), (None, model)]
    return [(None, model)]


def _rate(rate: Any, above: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= above]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
