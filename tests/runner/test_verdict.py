"""What assertions and errors come to, with no run around them."""

from pathlib import Path

import pytest

from niceeval.context import Recorder
from niceeval.model import Assertion, AttemptError
from niceeval.project.definitions import EvalOptions
from niceeval.runner.verdict import add_closing_gates, conclude

PASSED = {"outcome": "passed", "score": 1}
FAILED = {"outcome": "failed", "score": 0}
UNAVAILABLE = {"outcome": "unavailable"}
SOFT = FAILED | {"severity": "soft", "threshold": 0.5}
BROKE = {"fatal_error": AttemptError("adapter", "lost")}
RAISED = {"eval_error": AttemptError("eval", "KeyError")}
SKIPPED = {"skip_reason": "not today"}


def result_of(assertions, strict=False, min_score=None, **state):
    recorder = Recorder(Path(), lambda usage: None, None, **state)
    recorder.assertions += (Assertion(name="check", **each) for each in assertions)
    add_closing_gates(EvalOptions(min_score=min_score), recorder)
    return conclude(("local", "a/e", 1), recorder, strict, duration_ms=0)


@pytest.mark.parametrize(
    ("assertions", "state", "expected"),
    [
        ([PASSED], {}, "passed"),
        ([], {}, "errored eval"),
        ([PASSED, FAILED], {}, "failed"),
        ([FAILED], BROKE, "errored adapter"),
        ([FAILED], RAISED, "failed"),
        ([PASSED], RAISED, "errored eval"),
        ([PASSED, UNAVAILABLE], {}, "errored evidence"),
        ([FAILED, UNAVAILABLE], {}, "failed"),
        ([PASSED, UNAVAILABLE | {"optional": True}], {}, "passed"),
        ([PASSED], SKIPPED, "skipped"),
        ([FAILED], SKIPPED, "failed"),
        ([UNAVAILABLE], SKIPPED, "errored evidence"),
        ([SOFT], {}, "passed"),
        ([SOFT], {"strict": True}, "failed"),
        ([SOFT | {"threshold": None}], {"strict": True}, "passed"),
    ],
)
def test_the_outcome(assertions, state, expected):
    result = result_of(assertions, **state)
    assert f"{result.outcome} {result.error_kind or ''}".strip() == expected


@pytest.mark.parametrize(("least", "outcome"), [(2, "passed"), (4, "errored"), (5, "errored"), (6, "failed")])
def test_points_that_could_not_be_judged_decide_nothing(least, outcome):
    scored = [PASSED | {"points": 2}, UNAVAILABLE | {"points": 3, "optional": True}, SOFT | {"points": 1}]
    result = result_of(scored, min_score=least)
    assert (result.outcome, result.score, result.max_score) == (outcome, None, 6)


def test_only_the_first_error_is_kept():
    recorder = Recorder(Path(), lambda usage: None, None)
    for message in ("first", "second"):
        with recorder.recording_errors():
            raise AttemptError("adapter", message)
    recorder.record_error(None)
    assert str(recorder.fatal_error) == "first"
