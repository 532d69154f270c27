"""Lets pydantic-ai 2.31 work with anthropic 1 and 2, which came after it.

An application that holds openai below 3, as crewai does, gets that pair, and no requirement can rule it out
without holding anthropic back for everybody. Remove this once our floor is 2.32.
"""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

_SAMPLING = ("temperature", "top_p", "top_k")


def adapt_anthropic(sdk: Any) -> None:
    """Adapts an `AsyncAnthropic` if the two libraries are such a pair, and else does nothing."""
    if not version("pydantic-ai-slim").startswith("2.31.") or version("anthropic").startswith("0."):
        return
    from anthropic import Omit
    from pydantic_ai.models import anthropic as native

    # It was a TypedDict, which pydantic-ai calls, and has become a union.
    vars(native)["BetaMessageParam"] = dict
    create = sdk.beta.messages.create

    def create_with_sampling(**options: Any) -> Any:
        """Sends as extra fields the settings that `create` no longer takes."""
        sampling = {name: options.pop(name) for name in _SAMPLING if name in options}
        given = {name: value for name, value in sampling.items() if not isinstance(value, Omit)}
        return create(**options | {"extra_body": given | (options.get("extra_body") or {})})

    sdk.beta.messages.create = create_with_sampling
