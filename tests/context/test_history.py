"""Sessions that start from earlier messages."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niceeval import UsageError
from niceeval.context.history import MAX_HISTORY_BYTES, read_history
from tests.support.suites import Suite

KEY = "sk-history-0123456789"
EVALS = """
import os
HISTORY = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Refund order 7"},
    {"role": "assistant", "content": "Refunding.", "tool_calls": [
        {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}]},
    {"role": "tool", "tool_call_id": "c1", "content": "paid back"},
]

@define_eval
async def given_once(t):
    session = t.new_session(history=HISTORY)
    first = await session.send(script(do("history")))
    t.check([m["role"] for m in first.data[0]["messages"]], equals(["system", "user", "assistant", "tool"]))
    t.check(first.data[0]["messages"][3]["content"], equals("paid back"))
    t.check((await session.send(script(do("history")))).data[0]["messages"], equals([]))
    t.check((await t.send(script(do("history")))).data[0]["messages"], equals([]))

@define_eval(limits=Limits(tool_calls=0))
async def not_blamed(t):
    session = t.new_session(history=HISTORY)
    t.check((session.reply, session.events, session.tool_calls), equals(("", [], [])))
    for scope in (await session.send(script(say("Hello"), end(coverage="complete"))), session, t):
        scope.used_no_tools()
        scope.event("message", count=1)

@define_eval
async def not_credited(t):
    session = t.new_session(history=HISTORY)
    for scope in (await session.send(script(say("Hello"), end(coverage="complete"))), session, t):
        scope.called_tool("refund")
        scope.message_includes("Refunding")
        scope.event("action.result")

@define_eval
async def secret(t):
    await t.new_session(history=[{"role": "user", "content": os.environ["SHOP_API_KEY"]}]).send("hi")
"""


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    suite = Suite.scripted(tmp_path_factory.mktemp("history")).evals(EVALS)
    suite.run("exp", "local", code=1, env={"SHOP_API_KEY": KEY})
    return suite


def outcomes(suite):
    return {name: result.outcome for name, result in suite.results.items()}


def test_a_history_reaches_the_first_turn_of_its_session_alone(played):
    assert played.results["a/given_once"].outcome == "passed"


def test_no_assertion_or_limit_sees_a_history(played):
    assert played.results["a/not_blamed"].outcome == "passed"
    assert [each.outcome for each in played.results["a/not_credited"].assertions] == ["failed"] * 9


def test_a_history_is_stored_masked_and_shown_as_seeded(played):
    assert played.latest.evidence(played.results["a/secret"]).turns[0].history[0].text == "[masked]"
    shown = played.run("show", "a/not_credited").stdout
    lines = ["given to the agent; not its work", "seeded user: Refund order 7", "seeded → refund", "turn 1"]
    assert sorted(lines, key=shown.index) == lines


def test_rescore_replays_a_history_and_notices_a_change(played, tmp_path):
    suite = Suite(shutil.copytree(played.root, tmp_path / "copy"))
    suite.run("rescore", code=1, env={"SHOP_API_KEY": KEY})
    assert outcomes(suite) == outcomes(played)
    suite.evals(EVALS.replace('"order": 7', '"order": 8')).run("rescore", code=3, env={"SHOP_API_KEY": KEY})
    assert "after another history than was recorded" in suite.results["a/not_blamed"].error


def test_an_adapter_that_takes_no_history_errors_the_attempt(suite):
    suite.evals(EVALS).experiment(agent='scripted(SCRIPTED_HISTORY="off")')
    suite.run("exp", "local", "a/not_blamed", code=3)
    result = suite.results["a/not_blamed"]
    assert (result.outcome, result.error_kind) == ("errored", "adapter") and "history" in result.error


def use(id):
    return {"type": "tool_use", "id": id, "name": f"tool_{id}", "input": {}}


def result(id, **fields):
    return {"type": "tool_result", "tool_use_id": id, "content": f"of {id}", **fields}


def test_an_anthropic_list_keeps_parallel_calls_together_and_drops_thinking():
    history = read_history(
        [
            {"role": "user", "content": "Go"},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, use("a"), use("b")]},
            {"role": "user", "content": [result("b", is_error=True), result("a")]},
            {"role": "assistant", "content": [use("c")]},
            {"role": "user", "content": [result("c")]},
        ]
    )
    assert [(m.role, m.text, [(c.output, c.status) for c in m.tool_calls]) for m in history] == [
        ("user", "Go", []),
        ("assistant", "", [("of a", "completed"), ("of b", "failed")]),
        ("assistant", "", [("of c", "completed")]),
    ]


@given(st.lists(st.lists(st.sampled_from("ab"), min_size=1, max_size=3), max_size=5))
def test_each_call_keeps_its_own_result_though_ids_repeat(steps):
    messages = []
    for step, ids in enumerate(steps):
        calls = [use(id) | {"input": {"n": f"{step}.{n}"}} for n, id in enumerate(ids)]
        results = [result(id, content=f"{step}.{n}") for n, id in enumerate(ids)]
        messages += [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]
    history = read_history(messages)
    assert [len(message.tool_calls) for message in history] == list(map(len, steps))
    assert all(call.input["n"] == call.output for message in history for call in message.tool_calls)


@pytest.mark.parametrize(
    ("messages", "said"),
    [
        ("Hello", "messages are a list"),
        ([{"role": "robot", "content": "x"}], "message 1 cannot be read"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], "message 1 has a part of type image_url"),
        ([{"role": "assistant", "content": [use("a")]}], "message 1 calls tool_a, and no result follows"),
        ([{"role": "user", "content": [result("a")]}], "message 1 is the result of a call that is not there"),
    ],
)
def test_a_history_that_cannot_be_given_is_refused(messages, said):
    with pytest.raises(UsageError, match=f"history: {said}"):
        read_history(messages)


def test_a_history_has_a_limit():
    with pytest.raises(UsageError, match="30 MiB at most"):
        read_history([{"role": "user", "content": "x" * MAX_HISTORY_BYTES}])
