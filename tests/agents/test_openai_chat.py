import json
import time

import pytest

from niceeval.testing import Call, Reply, ScriptedModel
from tests.support.suites import Suite
from tests.support.system import free_port

EVALS = """
@define_eval
async def memory(t):
    await t.send("one")
    second = await t.send("two")
    t.check(second.message, equals("one, two"))
    t.check((await t.new_session().send("three")).message, equals("three"))

@define_eval
async def call(t):
    await t.send("call")
    t.called_tool("forecast", input={"city": "Oslo"}, status="pending")
    t.check((await t.send("more")).message, includes("more"))

@define_eval
async def files(t):
    await t.send("read", files=["notes.txt", "dot.png"])
    t.message_includes("Buy oranges.")

@define_eval
async def busy(t):
    await t.send("busy")

@define_eval(cases=[{"id": name} for name in ("quota", "error_in_200", "length")])
async def fault(t, case):
    await t.send(case["id"])

@define_eval
async def history(t):
    call = {"id": "c", "type": "function", "function": {"name": "forecast", "arguments": "{}"}}
    session = t.new_session(history=[
        {"role": "user", "content": "zero"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "rain"},
        {"role": "assistant", "content": "It rains."},
    ])
    await session.send("after")
    await session.send("that")
"""
DELAY, BUSY_AT = 2.5, []
AMBIENT = {
    "OPENAI_API_KEY": "for-another-url",
    "OPENAI_ORG_ID": "org-for-another-url",
    "OPENAI_PROJECT_ID": "project-for-another-url",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway: for-another-url\nauthorization: Bearer for-another-url",
}


def script(conversation):
    if conversation.prompt == "call":
        return Reply(calls=[Call("forecast", {"city": "Oslo"})])
    if conversation.prompt == "busy":
        BUSY_AT.append(time.monotonic())
        return Reply(error=429, retry_after=DELAY)
    if conversation.prompt in ("quota", "error_in_200"):
        return Reply(fault=conversation.prompt)
    if conversation.prompt == "length":
        return Reply("The answer is", stop="length")
    return ", ".join(message.text for message in conversation.messages if message.role == "user")


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    suite = Suite(tmp_path_factory.mktemp("chat")).evals(EVALS)
    suite.write({"steps.py": "from niceeval.agents import openai_chat"})
    suite.write({"evals/notes.txt": "Buy oranges.", "evals/dot.png": "pixels"})
    with ScriptedModel(script, api_key="the-right-key") as model:
        url, memory = model.openai_url, "evals=['a/memory'], retries=0"
        streamed = f"openai_chat({url!r}, api_key_env='MINE', system='Be brief.')"
        evals = [f"a/{name}" for name in ("memory", "call", "files", "fault", "history")]
        options = f"model='gpt-5.5', reasoning_effort='low', retries=1, evals={evals}"
        suite.experiment(options, "streamed", streamed)
        # Alone on its model, since a rate limit uses no retry while other attempts get through.
        suite.experiment("model='limited', retries=1, evals=['a/busy']", "limited", streamed)
        suite.experiment(
            "model='whole', evals=['a/memory', 'a/fault'], retries=0",
            "whole",
            f"openai_chat({url!r}, api_key_env='MINE', stream=False)",
        )
        suite.experiment(f"model='keyless', {memory}", "keyless", f"openai_chat({url!r})")
        suite.experiment(memory, "down", f"openai_chat('http://127.0.0.1:{free_port()}')")
        suite.run("exp", code=3, env={"MINE": "the-right-key", **AMBIENT})
    return {
        (attempt.experiment, attempt.id[2:]): attempt for attempt in suite.latest.attempts
    }, model.requests


@pytest.mark.parametrize("experiment", ["streamed", "whole"])
def test_sessions_keep_their_own_history_and_usage_is_disjoint(ran, experiment):
    result = ran[0][experiment, "memory"]
    assert result.outcome == "passed", result
    assert (result.usage.input_tokens, result.usage.cache_read_tokens, result.usage.output_tokens) == (
        330,
        90,
        60,
    )


def test_the_request_carries_the_options_and_the_files(ran):
    results, requests = ran
    assert results["streamed", "files"].outcome == results["streamed", "call"].outcome == "passed"
    [request] = [request for request in requests if request.conversation.prompt.startswith("read")]
    assert (request.conversation.system, request.body["reasoning_effort"]) == ("Be brief.", "low")
    assert "data:image/png;base64,cGl4ZWxz" in json.dumps(request.body)


def test_a_rate_limit_is_retried_and_an_outage_is_named(ran):
    busy, down = ran[0]["limited", "busy"], ran[0]["down", "memory"]
    assert (busy.outcome, len(busy.retried), down.outcome) == ("errored", 1, "errored")
    assert BUSY_AT[1] - BUSY_AT[0] >= DELAY
    assert "no answer from http://127.0.0.1" in down.error


@pytest.mark.parametrize("experiment", ["streamed", "whole"])
def test_a_spent_quota_an_error_in_a_200_and_a_cut_reply_are_named(ran, experiment):
    quota, hidden, cut = (ran[0][experiment, f"fault/{name}"] for name in ("quota", "error_in_200", "length"))
    assert (quota.outcome, quota.retried, hidden.outcome, cut.outcome) == ("errored", (), "errored", "failed")
    assert "quota is spent" in quota.error
    assert "502" in hidden.error
    assert "token limit" in repr(cut)


def test_a_history_is_sent_once_before_the_turns(ran):
    [request] = [request for request in ran[1] if request.conversation.prompt == "that"]
    messages = request.body["messages"]
    assert [message["role"] for message in messages[:5]] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    assert [message["content"] for message in messages if message["role"] == "user"] == [
        "zero",
        "after",
        "that",
    ]


def test_the_vendors_key_does_not_go_to_another_url(ran):
    results, requests = ran
    [request] = [request for request in requests if request.conversation.model == "keyless"]
    assert "authorization" not in request.headers
    assert not any("for-another-url" in str(request.headers) for request in requests)
    assert "HTTP 401" in results["keyless", "memory"].error
