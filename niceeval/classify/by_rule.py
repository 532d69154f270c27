"""Labels the attempts whose result alone shows the cause."""

from __future__ import annotations

from niceeval.model import AttemptResult, ErrorKind
from niceeval.model.text import shorten
from niceeval.results.classification import Classification

MAX_REASON = 500

# Not `eval`: its code may have raised over a mistake of its own, or over what the agent left.
_ERRORS: dict[ErrorKind | None, tuple[str, str]] = {
    "timeout": ("timeout", "It ran out of time"),
    "adapter": ("infra", "The adapter broke"),
    "sandbox": ("infra", "The sandbox broke"),
    "user": ("infra", "The simulated user broke"),
    "evidence": ("infra", "Evidence was missing"),
    "replay": ("infra", "It could not be replayed"),
}


def label_by_rule(attempt: AttemptResult) -> Classification | None:
    """Labels an attempt by its kind of error or a breached limit, or returns None.

    Other failed assertions get no label, since an outage can reach the eval looking like a wrong answer.
    """
    if attempt.outcome == "errored" and attempt.error_kind in _ERRORS:
        category, cause = _ERRORS[attempt.error_kind]
        return _label(category, cause, attempt.error)
    for item in attempt.assertions if attempt.outcome == "failed" else ():
        if item.name.startswith("limits.") and item.outcome == "failed":
            return _label("model", f"The agent breached {item.name}", item.detail)
    return None


def _label(category: str, cause: str, detail: str | None) -> Classification:
    reason = f"{cause}: {detail.splitlines()[0]}" if detail else f"{cause}."
    return Classification(category=category, by="rule", reason=shorten(reason, MAX_REASON))
