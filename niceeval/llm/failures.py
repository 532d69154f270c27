"""Names what went wrong, from the HTTP response itself, so that it is the same with every client library."""

from __future__ import annotations

import math
import re
from typing import Any

from niceeval.llm.errors import ModelError
from niceeval.llm.http import Response
from niceeval.llm.routes import Route
from niceeval.model.text import shorten
from niceeval_sdk.converters._errors import FILTERED, REFUSED, TOO_LONG, ApiFailure, why_stopped

_BUSY = re.compile(r"rate.?limit|too many requests|resource.exhausted|throttl", re.IGNORECASE)
_DOWN = re.compile(r"overloaded|server.error|unavailable|timed? ?out", re.IGNORECASE)
_FILTERED = re.compile(r'"code":\s*"(content_filter|content_policy_violation)"')
_UNFINISHED = re.compile(
    r"error|fail|abort|cancel|time.?out|malformed|incomplete|in_progress|queued|pause|^other$", re.IGNORECASE
)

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
    failure = ApiFailure(status, text, response.headers)
    if failure.quota_spent:
        return ModelError(
            "quota", f"{start} Its quota is spent, so waiting will not help. Check the account."
        )
    if _FILTERED.search(text):
        return ModelError("refusal", f"{start} Its content filter refused the request.")
    if failure.transient or status == 409:
        return ModelError("rate_limit" if status == 429 else "outage", start, failure.retry_after)
    kind = type(route.model).__name__
    if status in (401, 403) and not route.credentials.key and route.provider != "bedrock":
        start += f" No key was sent. Name its variable in the {kind}'s api_key_env=."
    elif status in (404, 405) and route.api == "responses" and route.name not in said:
        start += f' If it has only Chat Completions, add api="chat" to the {kind}.'
    return ModelError("rejected", start)


def early_stop(reasons: list[str], route: Route) -> ModelError | None:
    """The error for a reply that the model did not finish, by any of its finish `reasons`, or else None."""
    meanings = {why_stopped(reason): reason for reason in reasons}
    if reason := meanings.get(REFUSED) or meanings.get(FILTERED):
        return ModelError("refusal", f"{route.subject} refused to answer ({reason}).")
    if TOO_LONG in meanings:
        return ModelError(
            "cut_reply",
            f"{route.subject} reached its limit on tokens, so its reply was cut off. "
            f"Raise the {type(route.model).__name__}'s max_tokens=, or lower its reasoning_effort=.",
        )
    for reason in reasons:
        if why_stopped(reason) or _UNFINISHED.search(reason):
            said = shorten(route.mask(reason), 200)
            return ModelError("outage", f"{route.subject} broke off its reply ({said}).")
    return None


def finish_reasons(body: Any) -> list[str]:
    """All that a response's body says of how its reply ended. A library reads only the values it knows."""
    if not isinstance(body, dict):
        return []
    found = [body.get("status")] if "output" in body else []
    for name in "choices", "output":
        for item in body[name] if isinstance(body.get(name), list) else ():
            if isinstance(item, dict):
                found += [item.get("finish_reason"), item.get("native_finish_reason")]
                # A hosted tool may fail in a reply that goes on to its end.
                found += [item.get("status")] if item.get("type") in ("message", "function_call") else []
    return [reason for reason in found if isinstance(reason, str)]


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
    guess = 429 if _BUSY.search(str(error)) else 503 if _DOWN.search(str(error)) else 400
    return ApiFailure.of(error).status or guess
