"""Names what went wrong, from the HTTP response itself, so that it is the same with every client library."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from niceeval.llm.errors import ModelError
from niceeval.llm.http import Response
from niceeval.llm.routes import Route
from niceeval.model.text import shorten

# Gemini's message for a limit per minute also speaks of quota and billing, so only its quota's id tells.
_SPENT = re.compile(
    r"insufficient_quota|billing_hard_limit|billing_error|credit balance is too low|budget_exceeded"
    r"|credit_balance_exhausted|exceeded_current_quota|[Tt]oo many tokens per day|free-models-per-day"
    r"|(spend|usage)_limit_(exceeded|reached)"
    r'|reached your specified API usage limits|"quotaId":\s*"\w*PerDay',
)
_NEVER_FITS = re.compile(r"request too large", re.IGNORECASE)
_BUSY = re.compile(r"rate.?limit|too many requests|resource.exhausted|throttl", re.IGNORECASE)
_DOWN = re.compile(r"overloaded|server.error|unavailable|timed? ?out", re.IGNORECASE)
_FILTERED = re.compile(r'"code":\s*"(content_filter|content_policy_violation)"')
_DELAY_IN_BODY = re.compile(r'(?:"retryDelay":\s*"|(?:try again|retry) (?:in|after) )(\d+(?:\.\d+)?) ?(ms|s)')

# No tokenizer in use joins two of these into one token, so there are at least as many tokens as matches.
_PIECE = re.compile(r"[A-Za-z]+|\d{1,3}|[\u3040-\u9fff\uac00-\ud7af]{1,4}|[^\W\d_]+")
# No server's window is this small. A lower count was made up, as stand-ins do.
_SMALLEST_WINDOW = 500


def failure_in(response: Response, route: Route) -> ModelError | None:
    """The error that a response reports, by its status or inside a 200, or None if it reports none."""
    error, status, fine = _error_in(response.json), response.status, 200 <= response.status < 300
    if fine and not error:
        return None
    text = route.mask(response.text)
    said = route.mask(_message(error or response.json)) or text
    said = shorten(" ".join(said.split()), 300).rstrip(".")
    start = f"{route.subject} answered {status}{' with an error' if fine else ''}: {said}."
    if fine:
        status = _status_of(error)
    if status == 402 or _SPENT.search(text):
        return ModelError(
            "quota", f"{start} Its quota is spent, so waiting will not help. Check the account."
        )
    if _FILTERED.search(text):
        return ModelError("refusal", f"{start} Its content filter refused the request.")
    if status == 429 and not _NEVER_FITS.search(said):
        return ModelError("rate_limit", start, _retry_after(response.headers, text))
    if status in (408, 409) or status >= 500:
        return ModelError("outage", start, _retry_after(response.headers, text))
    kind = type(route.model).__name__
    if status in (401, 403) and not route.credentials.key and route.provider != "bedrock":
        start += f" No key was sent. Name its variable in the {kind}'s api_key_env=."
    elif status in (404, 405) and route.api == "responses" and route.name not in said:
        start += f' If it has only Chat Completions, add api="chat" to the {kind}.'
    return ModelError("rejected", start)


def was_cut(prompt: str, tokens: int) -> bool:
    """Whether a server that counted `tokens` has read only a part of `prompt`, as Ollama does in silence."""
    if tokens < _SMALLEST_WINDOW:
        return False
    # A prompt that was cut by less shows as a count that just fills a window of the usual size.
    fills_window = abs(tokens - 2 ** round(math.log2(tokens))) <= 3
    return tokens < 0.9 * len(_PIECE.findall(prompt)) or (fills_window and tokens < len(prompt) / 4)


def _error_in(body: Any) -> Any:
    match body:
        case {"error": error} if error:
            return error
        case {"choices": [{"error": error}, *_]} if error:
            return error
        case {"choices": [{"finish_reason": "error"}, *_]}:
            return {"code": 502, "message": "the reply broke off"}
    return None


def _message(error: Any) -> str:
    match error:
        case {"message": str(said), "metadata": {"raw": str(upstream)}}:
            return f"{said}: {upstream}"
        case {"message": str(said)} | str(said):
            return said
    return ""


def _status_of(error: Any) -> int:
    """The status that an error inside a 200 stands for."""
    code = str(error.get("code") or error.get("status")) if isinstance(error, dict) else ""
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    return 429 if _BUSY.search(str(error)) else 503 if _DOWN.search(str(error)) else 400


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    """Seconds, from a header that has a number of them or a date, or else from the body."""
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif ":" in headers["retry-after"]:
            seconds = parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
        else:
            seconds = float(headers["retry-after"])
    except (KeyError, ValueError, OverflowError):
        found = _DELAY_IN_BODY.search(body)
        return float(found[1]) / (1000 if found[2] == "ms" else 1) if found else None
    return seconds if seconds >= 0 else None
