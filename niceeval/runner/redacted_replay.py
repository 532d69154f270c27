"""Keeps a stored value that was masked or cut from changing a verdict when it is rescored."""

from __future__ import annotations

import ast

from niceeval.context import Recorder
from niceeval.model import Assertion, AttemptError

_REDACTED = "a stored value of this attempt was masked or cut"


def withhold_changed(recorder: Recorder, before: list[Assertion], *, edited: bool) -> None:
    """Makes each finding unavailable, unless the same code found the same on the whole evidence."""
    trusted = set() if edited else set(map(_finding, before))
    for assertion in recorder.assertions:
        if assertion.score is not None and _finding(assertion) not in trusted:
            assertion.outcome, assertion.score, assertion.optional = "unavailable", None, False
            assertion.detail = f"{_REDACTED}, so only a new run can tell"
    if edited:
        error = AttemptError("replay", f"the eval has changed and {_REDACTED}, so only a new run can tell")
        recorder.record_error(error)
    recorder.transcript.warn(f"It was rescored though {_REDACTED}.")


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


def _finding(assertion: Assertion) -> object:
    return assertion.name, assertion.call, assertion.expected, assertion.score
