"""One request's usage, from the providers' own shapes, as arguments for `ctx.report_usage`."""

from typing import Any

from ._values import get


def disjoint(input: Any, output: Any, cache_read: Any, cache_write: Any, for_an_hour: Any) -> dict[str, Any]:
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
        "cache_write_1h_tokens": min(for_an_hour or 0, cache_write or 0) or None,
    }
    return {name: count for name, count in counts.items() if count is not None}


def is_whole(counts: Any) -> bool:
    return "input_tokens" in counts and "output_tokens" in counts


def request_usage(usage: Any, *, zero_filled: bool = False) -> dict[str, Any]:
    """Converts one request's `usage` to keyword arguments for `ctx.report_usage`.

    What is unknown is left out, so the result may be empty. A count that is not a number raises TypeError.

    Args:
        usage: An object or a dict, from Chat Completions, Responses or Anthropic's Messages, or from a server
            that copies one of them. DeepSeek's cache hits and OpenRouter's cost are read too.
        zero_filled: Whether a framework has put 0 for an output count that the server did not give.
    """
    read, written = _cached(usage)
    input = _first(get(usage, "prompt_tokens"), get(usage, "input_tokens"))
    output = _first(get(usage, "completion_tokens"), get(usage, "output_tokens"))
    # Only Anthropic's input count leaves out the cached tokens.
    if input is not None and not any(get(usage, name) for name in ("prompt_tokens", "input_tokens_details")):
        input += (get(usage, "cache_read_input_tokens") or 0) + (
            get(usage, "cache_creation_input_tokens") or 0
        )
    # Some servers count reasoning only in the total.
    if input and (rest := (get(usage, "total_tokens") or 0) - input) > (output or 0):
        output = rest
    if zero_filled:
        output = output or None
    for_an_hour = get(usage, "cache_creation", "ephemeral_1h_input_tokens")
    return disjoint(input, output, read, written, for_an_hour) | _cost(usage)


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
    counts = disjoint(
        get(usage, "input_tokens"),
        get(usage, "output_tokens") or None,
        read,
        written,
        total("ephemeral_1h_input_tokens"),
    )
    return counts | _cost(raw)


def _cached(usage: Any) -> tuple[Any, Any]:
    """The tokens read from the cache and written to it. Some vendors have names of their own."""
    details = get(usage, "prompt_tokens_details") or get(usage, "input_tokens_details")
    return (
        _first(
            get(details, "cached_tokens"),
            get(usage, "prompt_cache_hit_tokens"),
            get(usage, "cache_read_input_tokens"),
            get(usage, "cached_tokens"),
        ),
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
    # A proxy may put 0 for a cost that it does not know. OpenRouter's 0 is a free model.
    free = get(usage, "is_byok") is False and get(usage, "cost") == 0
    return {"cost_usd": cost} if cost or free else {}


def _dollars(value: Any) -> float:
    return float(value) if type(value) in (int, float) and value > 0 else 0


def _first(*counts: Any) -> Any:
    """The first count above zero, or else zero if one is, or else None."""
    return next((count for count in counts if count), 0 if 0 in counts else None)
