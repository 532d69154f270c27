"""The real frameworks where the example does not go. The evals are in edges/, which is laid over it."""

import contextlib
import json
from pathlib import Path

import pytest

from tests.support.suites import wait_for
from tests.system.frameworks.example import EDGES, copy_example, niceeval

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

MEANT_TO_MISS = ("edges/wrong_key", "edges/no_tokens", "edges/cancelled")
# These read every event, and the Codex SDK leaves some out.
UNDECIDED = (("edges/codex", "edges/the_same_calls_twice"), ("edges/codex-coder", "features/built_in_tools"))


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    return copy_example(tmp_path_factory.mktemp("edges"), EDGES)


@pytest.fixture(scope="module")
def ran(suite):
    return niceeval(suite, "exp", "edges", "--max-concurrency", "8")


def attempts(suite, id):
    found = [attempt for attempt in suite.latest.attempts if attempt.id == id]
    assert len(found) >= 7
    return found


def test_the_evals_pass(suite, ran):
    run = suite.latest
    missed = [
        (
            attempt.experiment,
            attempt.id,
            attempt.error,
            [each for each in attempt.assertions if each.outcome != "passed"],
        )
        for attempt in run.attempts
        if attempt.outcome != "passed"
        and attempt.id not in MEANT_TO_MISS
        and (attempt.experiment, attempt.id) not in UNDECIDED
    ]
    assert (missed, run.summary.unstarted) == ([], 0), ran.output[-3000:]
    assert not any(each.unverified for attempt in run.attempts for each in attempt.assertions)


def test_what_needs_all_of_codexs_events_is_unavailable_and_the_rest_passes(suite, ran):
    found = [attempt for attempt in suite.latest.attempts if (attempt.experiment, attempt.id) in UNDECIDED]
    assert len(found) == len(UNDECIDED)
    for attempt in found:
        assert attempt.error_kind == "evidence", attempt
        assert {each.outcome for each in attempt.assertions} == {"passed", "unavailable"}


def test_a_wrong_key_is_an_error_and_no_verdict(suite, ran):
    for attempt in attempts(suite, "edges/wrong_key"):
        assert (attempt.outcome, attempt.error_kind, attempt.retried) == ("errored", "adapter", ()), attempt
        # The AI SDK hides an error's text from the page.
        assert "401" in attempt.error or attempt.experiment == "edges/use-chat"


def test_a_model_that_reports_no_tokens_is_not_free(suite, ran):
    for attempt in attempts(suite, "edges/no_tokens"):
        assert (attempt.error_kind, attempt.estimated_cost_usd) == ("evidence", None), attempt


def test_a_limit_stops_the_agent(suite, ran):
    for attempt in attempts(suite, "edges/cancelled"):
        assert (attempt.outcome, attempt.warnings) == ("failed", ()), attempt
    assert max(len(request["conversation"]["messages"]) for request in ran.requests) < 2 * 99


def sent(ran, prompt):
    return [json.dumps(request["body"]) for request in ran.requests if prompt in json.dumps(request["body"])]


def test_an_image_and_the_reason_for_a_denial_reach_the_model(suite, ran):
    bodies = sent(ran, "Look at this")
    assert len(bodies) == len(attempts(suite, "edges/image"))
    assert all("iVBORw0KGgo" in body for body in bodies)
    assert len(sent(ran, "Too late for that")) == len(attempts(suite, "edges/denied_with_a_reason"))


def test_no_process_outlives_the_run(suite, ran):
    def working_here():
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "cwd").readlink().is_relative_to(suite.root):
                    yield process

    wait_for(lambda: not any(working_here()))
