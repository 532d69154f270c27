"""examples/frameworks, as its README runs it: the real libraries, through the real runner."""

import re
import shlex

import pytest

from tests.system.frameworks.example import EXAMPLE, copy_example, niceeval

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

APPS = ["ai-sdk", "use-chat", "claude-agent", "codex", "pi", "langgraph", "openai-agents", "openai-agents-js"]
SUPPORT = {f"support/{name}" for name in ("answer", "tools", "failing_tool", "memory", "usage")}
APPROVALS = {"approvals/approve", "approvals/deny"}


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    return copy_example(tmp_path_factory.mktemp("frameworks"))


@pytest.fixture(scope="module")
def ran(suite):
    return niceeval(suite, "exp")


@pytest.fixture(scope="module")
def run(suite, ran):
    return suite.latest


def attempts(run, experiment):
    return {attempt.id: attempt for attempt in run.attempts if attempt.experiment == experiment}


def test_the_whole_example_passes(ran):
    assert ran.returncode == 0, ran.output


@pytest.mark.parametrize("app", APPS)
def test_the_shared_evals_pass_on(run, app):
    own = attempts(run, f"send/{app}")
    expected = SUPPORT if app == "codex" else SUPPORT | APPROVALS
    if app not in ("codex", "claude-agent"):
        expected |= {"history/remembers"}
    assert {id: attempt.outcome for id, attempt in own.items()} == dict.fromkeys(expected, "passed")
    checks = [check for attempt in own.values() for check in attempt.assertions]
    assert not any(check.unverified for check in checks)
    assert {check.outcome for check in checks if check.optional} == {
        "unavailable" if app == "codex" else "passed"
    }


def test_each_token_is_counted_once(ran, run):
    usage = run.summary.usage
    counted = usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens
    assert counted == (ran.tokens.input, ran.tokens.output, ran.tokens.cache_read, ran.tokens.cache_write)
    assert all(attempt.usage_complete and attempt.cost_complete for attempt in run.attempts)
    for id in SUPPORT | APPROVALS:
        spent = {
            attempt.usage.total_tokens
            for attempt in run.attempts
            if attempt.id == id and attempt.experiment.startswith("send/")
        }
        assert len(spent) == 1, id


@pytest.mark.parametrize("app", ["ai-sdk", "langgraph"])
def test_real_spans_arrive_on_their_turns(run, app):
    def spans(id):
        trace = run.evidence(attempts(run, f"traces/{app}")[id]).trace
        wanted = {"model": "gen_ai.request.model", "tool": "gen_ai.tool.name"}
        return sorted(
            (span.turn, span.attributes[wanted[span.kind]]) for span in trace if span.kind in wanted
        )

    assert spans("support/tools") == [(1, "find_order"), *[(1, "gpt-5.5")] * 3, (1, "track_parcel")]
    assert spans("support/memory") == [(turn, "gpt-5.5") for turn in (1, 2, 3)]
    # LangGraph's tool begins, is interrupted, and runs again.
    asked = [(1, "refund")] if app == "langgraph" else []
    assert spans("approvals/approve") == [(1, "gpt-5.5"), *asked, (2, "gpt-5.5"), (2, "refund")]


def test_flags_and_models_reach_the_model(ran, run):
    asked = {
        (each["conversation"]["model"], "few words" in each["conversation"]["system"])
        for each in ran.requests
    }
    assert {("gpt-5.5", False), ("gpt-5.5", True), ("gpt-5.4-mini", False)} <= asked
    baseline, terse, mini = (
        attempts(run, f"flags/{name}")["support/tools"] for name in ("baseline", "terse", "mini")
    )
    assert terse.usage.output_tokens < baseline.usage.output_tokens == mini.usage.output_tokens
    assert mini.estimated_cost_usd < baseline.estimated_cost_usd


def test_the_other_commands_in_the_readme(suite, run):
    commands = re.findall(
        r"^niceeval ((?:show|compare) .*)", (EXAMPLE / "README.md").read_text(), re.MULTILINE
    )
    done = [niceeval(suite, *shlex.split(command)) for command in commands]
    assert [each.returncode for each in done] == [0, 0, 0], [each.output for each in done]
    assert "execute_tool track_parcel" in done[0].output


def test_an_application_that_refunds_without_asking_fails(tmp_path):
    suite = copy_example(tmp_path)
    app = suite.root / "apps/ai-sdk/app.ts"
    app.write_text(app.read_text().replace('{ refund: "user-approval" }', "{}"))
    assert niceeval(suite, "exp", "send/ai-sdk", "approvals").returncode == 1
    assert [attempt.outcome for attempt in suite.latest.attempts] == ["failed", "failed"]
