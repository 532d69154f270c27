"""What only some of the real CLIs do, or what one of them is enough to show."""

import subprocess
import sys
from collections import Counter

import pytest

from niceeval.results import open_results
from tests.agents import real
from tests.support import pages
from tests.support.suites import Suite
from tests.support.system import REPO

pytestmark = real.SLOW

SERVE_AND_RUN = """
niceeval serve codex --skill skills/tidy 2>served.log &
until grep -q listening served.log; do kill -0 $! || exit; sleep 0.1; done
env -u OPENAI_API_KEY -u OPENAI_BASE_URL niceeval exp served
kill $! && wait $!
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    real.install("claude_code", "codex", "bub", "opencode", "gemini")
    suite = real.copy_suite(tmp_path_factory.mktemp("features"))
    return real.exp(suite, "all/approvals,all/acp,all/brief,all/outage,broken")


@pytest.mark.parametrize(
    "which",
    [
        ("approvals/deny_then_approve",),
        ("approvals/move_on",),
        ("acp/converse",),
        *(("trouble/out_of_turns", agent) for agent in ("claude_code", "bub", "gemini")),
    ],
    ids="-".join,
)
def test_it_passes(ran, which):
    assert ran.result(*which).outcome == "passed", ran.result(*which)


def test_a_process_that_waits_splits_its_tokens_and_spans_by_turn(ran):
    evidence = ran.evidence("approvals/deny_then_approve")
    assert [sum(usage.output_tokens for usage in turn.usage) for turn in evidence.turns] == [20] * 3
    assert Counter(span.turn for span in evidence.trace if span.kind == "model") == {1: 1, 2: 1, 3: 1}


def test_acp_vouches_for_nothing(ran):
    assert ran.result("acp/converse").usage is None
    assert {turn.coverage for turn in ran.evidence("acp/converse").turns} == {"unspecified"}


def test_an_outage_is_retried_and_then_errored(ran):
    result = ran.result("trouble/outage")
    assert (result.outcome, len(result.retried)) == ("errored", 1)
    assert "503" in result.error


@pytest.mark.parametrize(
    ("experiment", "cause"),
    [
        ("release", "opencode-ai 0.0.1 could not be installed"),
        ("claude-plugin", "plugin install stranger@harbour` failed"),
        ("codex-plugin", "plugin add stranger@harbour --json` failed"),
        ("server", "the MCP server weather did not start: it exited with 9"),
        ("repository", "git cannot fetch HEAD of"),
    ],
)
def test_a_failed_install_errors_the_attempt(ran, experiment, cause):
    result = ran.result("basics/work", f"broken/{experiment}")
    assert (result.outcome, cause in result.error) == ("errored", True), result.error
    assert not ran.requests("[work]")


def test_a_served_adapter_holds_the_key_and_the_skill(tmp_path):
    real.install("codex")
    suite = real.copy_suite(tmp_path)
    finished = real.offline(suite, "sh", "-c", SERVE_AND_RUN, env={"NICEEVAL_TOKEN": "a-shared-token"})
    [attempt] = open_results(suite).run().attempts
    assert (finished.returncode, attempt.agent, attempt.outcome) == (0, "codex", "passed")


def test_the_skill_example_runs_with_and_without_its_skill(tmp_path):
    real.install("claude_code")
    suite = real.copy_suite(tmp_path, REPO / "examples/skill-ab")
    commands = (suite / "README.md").read_text().split("```")[1].removeprefix("sh")
    finished = real.offline(suite, "sh", "-ec", commands)
    assert finished.returncode == 0
    attempts = open_results(suite).run().attempts
    seen = Counter((a.experiment, a.outcome, a.assertions[1].outcome) for a in attempts)
    assert seen == {("claude/plain", "failed", "failed"): 3, ("claude/skill", "passed", "passed"): 3}


def test_the_docs_examples(tmp_path):
    real.install("claude_code")
    suite = real.copy_suite(tmp_path)
    Suite(suite).write(pages.files("coding-agents.md") | pages.files("testing.md"))
    assert real.exp(suite, "careful", "denied", script="model.yaml").finished.returncode == 0
    ran = real.exp(suite, "claude,equipped,tuned", "hello", script="model.yaml")
    assert [attempt.outcome for attempt in ran.run.attempts] == ["passed"] * 3

    [transcript] = ran.run.artifacts(ran.result("hello/script", "claude"))
    done = subprocess.run(
        [sys.executable, suite / "calls.py"], input=transcript.read_bytes(), capture_output=True
    )
    assert done.stdout == b"complete ['Write', 'Bash']\n", done.stderr
