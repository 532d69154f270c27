"""Reads a reply's usage into four counts that do not overlap."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from niceeval.model import ModelUsage

if TYPE_CHECKING:
    from pydantic_ai.usage import RequestUsage


def usage_of(reply: Any, model: str) -> ModelUsage:
    """The usage in the body of a chat completion. A count that is absent or makes no sense stays unknown."""
    usage = _at(reply, "usage")
    cost = _cost(usage)
    prompt, output = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    # Some proxies fill in zeros where they did not count.
    if not prompt or output is None:
        return ModelUsage(model=model, requests=1, cost_usd=cost)
    hits = _count(usage, "prompt_tokens_details", "cached_tokens") or _count(usage, "prompt_cache_hit_tokens")
    read = min(hits or 0, prompt)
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


def usage_from(counts: RequestUsage, model: str) -> ModelUsage:
    """The usage as the client library has read it, where the input includes cached tokens."""
    if not counts.input_tokens:
        return ModelUsage(model=model, requests=1)
    return ModelUsage(
        model=model,
        input_tokens=max(counts.input_tokens - counts.cache_read_tokens - counts.cache_write_tokens, 0),
        output_tokens=counts.output_tokens,
        cache_read_tokens=counts.cache_read_tokens,
        cache_write_tokens=counts.cache_write_tokens,
        requests=1,
    )


def _cost(usage: Any) -> float | None:
    """OpenRouter's figure. With one's own vendor key, `cost` is only its fee, on top of the bill."""
    parts = [_at(usage, "cost")]
    if _at(usage, "is_byok") is True:
        parts.append(_at(usage, "cost_details", "upstream_inference_cost"))
    known = all(type(part) in (int, float) and 0 <= part < 1e12 for part in parts)
    return sum(parts) if known else None


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _count(usage: Any, *path: str) -> int | None:
    value = _at(usage, *path)
    return value if type(value) is int and 0 <= value < 2**63 else None
