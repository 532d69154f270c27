"""Reads a chat completion's usage into four counts that do not overlap."""

from __future__ import annotations

import math
from typing import Any

from niceeval.model import ModelUsage


def usage_of(reply: Any, model: str) -> ModelUsage:
    """A count that is absent or makes no sense stays unknown."""
    usage = _at(reply, "usage")
    cost = _at(usage, "cost")  # OpenRouter's
    if type(cost) not in (int, float) or not 0 <= cost < math.inf:
        cost = None
    prompt, output = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    # Some proxies fill in zeros where they did not count.
    if not prompt or output is None:
        return ModelUsage(model=model, requests=1, cost_usd=cost)
    read = min(_count(usage, "prompt_tokens_details", "cached_tokens") or 0, prompt)
    written = min(_count(usage, "prompt_tokens_details", "cache_write_tokens") or 0, prompt - read)
    return ModelUsage(
        model=model,
        input_tokens=prompt - read - written,
        # Some vendors leave reasoning out of the completion's count, and show it only in the total.
        output_tokens=max(output, (_count(usage, "total_tokens") or 0) - prompt),
        cache_read_tokens=read,
        cache_write_tokens=written,
        requests=1,
        cost_usd=cost,
    )


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _count(usage: Any, *path: str) -> int | None:
    value = _at(usage, *path)
    return value if type(value) is int and 0 <= value < 2**63 else None
