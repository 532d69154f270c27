"""One request's usage, from the providers' own shapes, as arguments for `ctx.report_usage`."""

from typing import Any

from ._values import get


def disjoint(input: Any, output: Any, cache_read: Any, cache_write: Any) -> dict[str, Any]:
    """Splits the cached tokens out of an input count, and leaves out what is unknown.

    No request is empty, so an input of zero is unknown, and so is an output of zero beside it.
    """
    if not input:
        return {"output_tokens": output} if output else {}
    counts = {
        "input_tokens": max(input - (cache_read or 0) - (cache_write or 0), 0),
        "output_tokens": output,
        "cache_read_tokens": cache_read,
        "cache_write_tokens": cache_write,
    }
    return {name: count for name, count in counts.items() if count is not None}


def is_whole(counts: Any) -> bool:
    return "input_tokens" in counts and "output_tokens" in counts


def openai_usage(usage: Any, *, zero_filled: bool = False) -> dict[str, Any]:
    """Reads the `usage` of Chat Completions or Responses, as OpenAI and the servers that copy it write it.

    `zero_filled` says that a framework has put 0 where the server gave no count.
    """
    input = _first(get(usage, "prompt_tokens"), get(usage, "input_tokens"))
    output = _first(get(usage, "completion_tokens"), get(usage, "output_tokens"))
    # Some servers count reasoning only in the total.
    if input and (rest := (get(usage, "total_tokens") or 0) - input) > (output or 0):
        output = rest
    if zero_filled:
        output = output or None
    return disjoint(input, output, *_cached(usage)) | _cost(usage)


def langchain_usage(message: Any) -> dict[str, Any]:
    """Reads a LangChain message's `usage_metadata`, and from the server's own usage what that leaves out."""
    usage, raw = get(message, "usage_metadata"), get(message, "response_metadata", "token_usage")
    details = dict(get(usage, "input_token_details") or {})

    def total(*endings: str) -> Any:
        # A service tier goes before the name, as in `priority_cache_read`.
        counts = [count for name, count in details.items() if name.endswith(endings) and count is not None]
        return sum(counts) if counts else None

    raw_read, raw_written = _cached(raw)
    by_lifetime = total("ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")
    read = _first(total("cache_read"), raw_read)
    written = _first(total("cache_creation"), by_lifetime, raw_written)
    counts = disjoint(get(usage, "input_tokens"), get(usage, "output_tokens") or None, read, written)
    return counts | _cost(raw)


def _cached(usage: Any) -> tuple[Any, Any]:
    """The tokens read from the cache and written to it. DeepSeek and LiteLLM have names of their own."""
    details = get(usage, "prompt_tokens_details") or get(usage, "input_tokens_details")
    return (
        _first(get(details, "cached_tokens"), get(usage, "prompt_cache_hit_tokens")),
        _first(get(details, "cache_write_tokens"), get(usage, "cache_creation_input_tokens")),
    )


def _cost(usage: Any) -> dict[str, float]:
    """OpenRouter's cost. With the user's own vendor key, `cost` is only its fee."""
    cost, upstream = (
        _dollars(get(usage, "cost")),
        _dollars(get(usage, "cost_details", "upstream_inference_cost")),
    )
    if get(usage, "is_byok") or (get(usage, "is_byok") is None and upstream > cost):
        cost = cost + upstream if upstream else 0
    return {"cost_usd": cost} if cost else {}


def _dollars(value: Any) -> float:
    return float(value) if type(value) in (int, float) and value > 0 else 0


def _first(*counts: Any) -> Any:
    """The first count above zero, or else zero if one is, or else None."""
    return next((count for count in counts if count), 0 if 0 in counts else None)
