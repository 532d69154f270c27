"""Keeps a stored value that was masked or cut from changing a verdict when it is rescored."""

from __future__ import annotations

import ast
from collections import Counter

from niceeval.context import Recorder
from niceeval.model import Assertion, AttemptError, AttemptResult
from niceeval.results.secrets import Secrets

_REDACTED = "a stored value of this attempt was masked or cut"
# These are added after the review, from counts that masking leaves alone.
_CLOSING_GATES = ("limits.", "min_score(")


def withhold_changed(
    recorder: Recorder, stored: AttemptResult, secrets: Secrets, *, edited: bool, strict: bool
) -> None:
    """Keeps only what the same code also found on the whole evidence. Any other ending is an error.

    The eval's own code reads the evidence too. So a failure may vanish with no assertion to show it: an
    `assert` holds, another branch is taken, or an exception is no longer raised.
    """
    before = Counter(_finding(each, secrets) for each in stored.assertions if not _is_closing(each))
    now = Counter(_finding(each, secrets) for each in recorder.assertions)
    for assertion in recorder.assertions:
        if assertion.score is not None and (edited or _finding(assertion, secrets) not in before):
            assertion.outcome, assertion.score, assertion.optional = "unavailable", None, False
            assertion.detail = f"{_REDACTED}, so only a new run can tell"
    if edited:
        error = AttemptError("replay", f"the eval has changed and {_REDACTED}, so only a new run can tell")
        recorder.record_error(error)
    elif before != now or not _ends_alike(recorder, stored, strict):
        message = f"the eval went another way than in the run, where it {stored.outcome}, and {_REDACTED}"
        # Not fatal, so that a gate which has failed again still fails the attempt.
        recorder.eval_error = AttemptError("replay", f"{message}. Only a new run can tell")
    recorder.metrics, recorder.metric_units = dict(stored.metrics), dict(stored.metric_units or {})
    recorder.transcript.warn(f"It was rescored though {_REDACTED}.")


def _ends_alike(recorder: Recorder, stored: AttemptResult, strict: bool) -> bool:
    if stored.error_kind == "replay" or (recorder.skip_reason is None) != (stored.skip_reason is None):
        return False
    if stored.outcome == "failed":
        # A failure hides whether the eval also raised, so it must be found again.
        closing = [each for each in stored.assertions if _is_closing(each)]
        return recorder.has_failed(strict) or any(each.outcome == "failed" for each in closing)
    return (stored.error_kind == "eval") == bool(recorder.fatal_error or recorder.eval_error)


def _is_closing(assertion: Assertion) -> bool:
    return assertion.name.startswith(_CLOSING_GATES)


def is_edited(function: str, then: str, now: str) -> bool:
    """Whether an eval's file differs, layout and its other evals aside."""
    try:
        return _shape(function, then) != _shape(function, now)
    except (SyntaxError, ValueError):
        return True


def _shape(function: str, source: str) -> list[str]:
    def is_another_eval(node: ast.stmt) -> bool:
        if not isinstance(node, ast.AsyncFunctionDef) or node.name == function:
            return False
        return any("define_eval" in ast.unparse(each) for each in node.decorator_list)

    return [ast.dump(node) for node in ast.parse(source).body if not is_another_eval(node)]


def _finding(assertion: Assertion, secrets: Secrets) -> object:
    texts = (secrets.clean(text or "") for text in (assertion.name, assertion.call, assertion.expected))
    return *texts, assertion.score, assertion.outcome, assertion.severity, assertion.points
