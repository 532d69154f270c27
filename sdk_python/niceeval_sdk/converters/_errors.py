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

TOO_LONG, FILTERED = "it reached the token limit", "a content filter stopped it"
_STOPPED = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), TOO_LONG),
    **dict.fromkeys(("model_length", "model_context_window_exceeded"), TOO_LONG),
    **dict.fromkeys(
        ("content_filter", "content-filter", "content_filtered", "guardrail_intervened"), FILTERED
    ),
    **dict.fromkeys(
        ("safety", "recitation", "prohibited_content", "blocklist", "spii", "sensitive"), FILTERED
    ),
    **dict.fromkeys(("abort", "insufficient_system_resource", "network_error"), "the server broke it off"),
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
    r"|credit_balance_exhausted|exceeded_current_quota|[Tt]oo many tokens per day|free-models-per-day"
    r"|(spend|usage)_limit_(exceeded|reached)"
)
# Alibaba's limit on tokens per minute has the code of OpenAI's spent quota.
_CLEARS = re.compile(r"error-code#token-limit|Allocated quota exceeded")
_NEVER_FITS = re.compile(r"request too large", re.I)
_DELAY = re.compile(r"(?:retryDelay\W+|(?:retry|try again) (?:in|after) )((?:[\d.]+ ?[a-z]+ ?){1,3})", re.I)
_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?(ms|milli|s|m|h)")
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}


def why_stopped(reason: Any) -> str:
    """What a provider's finish `reason` means. It is empty if the reply is whole, or the reason unknown."""
    return _STOPPED.get(str(reason).lower(), "")


def cut_short(reason: Any) -> str:
    """The message for a reply that stopped for a provider's `reason`. It is empty if the reply is whole."""
    why = why_stopped(reason)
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
        codes = [get(error, name) for name in ("status_code", "code", "type", "status")]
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
        return self.status == 402 or bool(_SPENT.search(self.text) and not _CLEARS.search(self.text))

    @property
    def transient(self) -> bool:
        """Whether it is a rate limit or an outage."""
        if self.quota_spent or (self.status == 429 and _NEVER_FITS.search(self.text)):
            return False
        return self.status in (408, 429) or (self.status or 0) >= 500

    @property
    def retry_after(self) -> float | None:
        """The seconds that the provider asked to wait, in a header or in the body."""
        headers = {name.lower(): value for name, value in dict(self.headers or {}).items()}
        for name, per_second in ("retry-after-ms", 1000), ("retry-after", 1):
            with contextlib.suppress(KeyError, TypeError, ValueError):
                if 0 <= (delay := float(headers[name]) / per_second) < math.inf:
                    return delay
        with contextlib.suppress(ValueError, OverflowError):
            if date := email.utils.parsedate_tz(str(headers.get("retry-after", ""))):
                return max(email.utils.mktime_tz(date) - time.time(), 0)
        for said in _DELAY.findall(self.text):
            if spans := _SPAN.findall(said.lower()):
                return sum(float(number) * _SECONDS[unit] for number, unit in spans)
        return None
