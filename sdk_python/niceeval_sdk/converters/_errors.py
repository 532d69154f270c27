"""Why a request to a model failed or its reply stopped, and whether waiting helps."""

import contextlib
import email.utils
import math
import re
import time
from dataclasses import dataclass
from typing import Any

from ._values import get

REFUSED = "the model refused to answer"

_TOO_LONG, _FILTERED = "it reached the token limit", "a content filter stopped it"
_CUT_SHORT = {
    **dict.fromkeys(
        ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"), _TOO_LONG
    ),
    **dict.fromkeys(
        ("content_filter", "content-filter", "content_filtered", "guardrail_intervened"), _FILTERED
    ),
    **dict.fromkeys(("safety", "recitation", "prohibited_content"), _FILTERED),
    "refusal": REFUSED,
}
_STATUS_OF_CODE = {
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "insufficient_quota": 429,
    "server_error": 500,
    "overloaded_error": 529,
}
# Gemini says "exceeded your current quota" of a minute's limit too, so those words alone do not decide.
_SPENT = re.compile(
    r"insufficient_quota|exceeded your current quota.{0,200}openai\.com|Quota exceeded\. Check your plan"
    r"|billing_hard_limit|billing_error|budget_exceeded|reached your specified API usage limits"
    r"|credit balance is too low|hit your usage limit|quotaId\W+\w*PerDay|exhausted your daily quota"
)
_DELAY = re.compile(
    r"(?:retryDelay\W+|(?:retry|try again) in )(?:(\d+)m(?=\d))?(\d+(?:\.\d+)?) ?(ms|s)", re.I
)


def cut_short(reason: Any) -> str:
    """The message for a reply that stopped for a provider's `reason`. It is empty if the reply is whole."""
    why = _CUT_SHORT.get(str(reason).lower())
    return f"the model's reply is incomplete: {why}" if why else ""


@dataclass(frozen=True)
class ApiFailure:
    """A failed request: its HTTP `status`, all that the server said as `text`, and its `headers`."""

    status: int | None
    text: str
    headers: Any = None

    @classmethod
    def of(cls, error: Any) -> "ApiFailure":
        """Reads a client library's exception, or the `error` object in a response."""
        codes = [get(error, name) for name in ("status_code", "code", "type")]
        codes += [
            get(error, "response", "status_code"),
            get(error, "response", "ResponseMetadata", "HTTPStatusCode"),
        ]
        statuses = (
            int(c) if re.fullmatch(r"[45]\d\d", c) else _STATUS_OF_CODE.get(c) for c in map(str, codes)
        )
        status, cause = next(filter(None, statuses), None), get(error, "__cause__")
        # LangChain wraps some clients' exceptions in its own.
        if status is None and cause is not None and get(cause, "__cause__") is not error:
            return cls.of(cause)
        return cls(status, f"{error} {get(error, 'body') or ''}", get(error, "response", "headers"))

    @property
    def quota_spent(self) -> bool:
        return self.status == 402 or bool(_SPENT.search(self.text))

    @property
    def transient(self) -> bool:
        """Whether it is a rate limit or an outage."""
        return not self.quota_spent and (self.status in (408, 429) or (self.status or 0) >= 500)

    @property
    def retry_after(self) -> float | None:
        """The seconds that the provider asked to wait, in a header or in the body."""
        headers = {name.lower(): value for name, value in dict(self.headers or {}).items()}
        for name, per_second in ("retry-after-ms", 1000), ("retry-after", 1):
            with contextlib.suppress(KeyError, TypeError, ValueError):
                if 0 <= (delay := float(headers[name]) / per_second) < math.inf:
                    return delay
        if date := email.utils.parsedate_tz(str(headers.get("retry-after", ""))):
            return max(email.utils.mktime_tz(date) - time.time(), 0)
        if found := _DELAY.search(self.text):
            return int(found[1] or 0) * 60 + float(found[2]) / (1000 if found[3] == "ms" else 1)
        return None
