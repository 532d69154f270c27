"""Reads a reply's usage into four counts that do not overlap."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from niceeval.model import ModelUsage

if TYPE_CHECKING:
    from pydantic_ai.usage import RequestUsage


def usage_of(reply: Any, model: str) -> ModelUsage:
    """The usage in OpenAI's or Anthropic's form of reply. What is absent or makes no sense stays unknown."""
    from niceeval_sdk.converters import request_usage  # slow to import, and many runs ask no model

    usage = reply.get("usage") if isinstance(reply, dict) else None
    return ModelUsage(model=model, requests=1, **request_usage(_sensible(usage)))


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


def _sensible(value: Any, name: str = "") -> Any:
    """`value` with None for each count or cost that cannot be one."""
    is_count = name.endswith("tokens")
    if isinstance(value, dict) and not is_count:
        return {key: _sensible(item, key) for key, item in value.items()}
    kinds = (int,) if is_count else (int, float, bool)
    return value if type(value) in kinds and 0 <= value < 1e12 else None
