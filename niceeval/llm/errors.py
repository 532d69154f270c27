"""The error for a model that gave no usable reply."""

from __future__ import annotations

from typing import Literal

from niceeval.model import ModelUsage

Cause = Literal[
    "setup",  # No request could be made: a key, a URL or a package is missing.
    "rejected",  # The server turned the request down.
    "quota",  # The credit or the day's allowance is spent.
    "rate_limit",
    "outage",  # A server error, or no connection.
    "timeout",
    "refusal",  # The model or a content filter declined.
    "cut_reply",  # The reply reached its limit on tokens.
    "cut_prompt",  # The server read only a part of the prompt.
    "bad_reply",  # The reply is not what was asked for.
]


class ModelError(Exception):
    """Why a model gave no usable reply. Its text names the cause and the next step, and holds no secret.

    Attributes:
        cause: One of "setup", "rejected", "quota", "rate_limit", "outage", "timeout", "refusal",
            "cut_reply", "cut_prompt" and "bad_reply".
        retry_after: The seconds that the provider asked to wait, or None if it did not say.
        usage: What the call's requests used all the same.
    """

    def __init__(self, cause: Cause, text: str, retry_after: float | None = None) -> None:
        super().__init__(cause, text, retry_after)
        self.cause, self.text, self.retry_after = cause, text, retry_after
        self.usage: list[ModelUsage] = []

    def __str__(self) -> str:
        return self.text

    @property
    def retryable(self) -> bool:
        """Whether the same request may succeed later."""
        return self.cause in ("rate_limit", "outage", "timeout")
