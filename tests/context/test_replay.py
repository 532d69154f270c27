"""Logged conversations, graded by real runs."""

import json
import shutil

from tests.project.test_load_conversations import ANTHROPIC, OPENAI, TRACES
from tests.support import pages
from tests.support.suites import Suite

USED = {
    "model": "claude-sonnet-4-6",
    "usage": {"input_tokens": 10, "cache_read_input_tokens": 100, "output_tokens": 5},
}
LOGS = {
    "openai": OPENAI,
    "anthropic": [each | USED if each["role"] == "assistant" else each for each in ANTHROPIC],
    "torn": OPENAI[:3],
    "unanswered": OPENAI[:2],
}
CHECKS = {
    "t.called_tool('find_order', input={'order': 7})": "passed passed passed errored",
    "t.not_called_tool('find_order')": "failed failed failed errored",
    "t.not_called_tool('refund')": "passed passed errored errored",
    "t.no_failed_actions()": "errored passed errored errored",
    "t.max_tokens(345)": "errored passed errored errored",
    "t.max_tokens(344)": "errored failed errored errored",
    "await t.send('more')": "errored errored errored errored",
}


def test_assertions_go_as_far_as_the_log_does_live_and_rescored(suite):
    log = "".join(json.dumps({"id": name, "messages": messages}) + "\n" for name, messages in LOGS.items())
    evals = "".join(
        f"@define_eval(cases=load_conversations('log.jsonl'))\nasync def e{n}(t, case):\n"
        f"    await t.replay(case)\n    {check}\n"
        for n, check in enumerate(CHECKS)
    )
    suite.write({"evals/log.jsonl": log}).evals(evals).experiment("budget=0.000001", agent="None")
    for command in (["exp"], ["exp", "--cached"], ["rescore"]):
        suite.run(*command, code=3)
        results = suite.results
        found = {
            check: " ".join(results[f"a/e{n}/{name}"].outcome for name in LOGS)
            for n, check in enumerate(CHECKS)
        }
        assert found == CHECKS
        assert (results["a/e0/anthropic"].cost_complete, results["a/e0/openai"].estimated_cost_usd) == (
            True,
            None,
        )
        assert (results["a/e0/openai"].reused_from is None) == (command == ["exp"])


def test_real_spans_give_exact_usage_and_an_agentless_send_is_refused(suite):
    suite.experiment("runs=2", agent="None").evals("""
        @define_eval(cases=load_conversations("openinference.jsonl"))
        async def spans(t, case):
            last = await t.replay(case)
            last.called_tool("refund")
            t.check(t.reply, equals("I tried."))
            t.metric("attempt", t.attempt)

        @define_eval
        async def sends(t):
            await t.send("hi")
    """)
    shutil.copy(TRACES / "openinference.jsonl", suite.root / "evals")
    assert "this experiment has no agent" in suite.run("exp", code=3).stdout
    graded = [each for each in suite.latest.attempts if each.id == "a/spans/chat-1"]
    assert [(each.outcome, each.metrics["attempt"]) for each in graded] == [("passed", 1), ("passed", 2)]
    usage = graded[0].usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens, usage.requests) == (
        440,
        120,
        80,
        4,
    )
    assert "no agent to talk to" in suite.run("chat", code=2).stderr


def test_the_manuals_example(tmp_path):
    pages.check_commands("logs.md", Suite(tmp_path).write(pages.files("logs.md")))


def test_a_bad_conversation_becomes_a_regression_test(tmp_path):
    pages.check_commands("../examples/production-logs/README.md", Suite.example("production-logs", tmp_path))
