"""Simulations whose user is a model, played by the scripted model on loopback."""

import json
import shutil
import signal
import threading
import time

import pytest

from niceeval.results.flights import read_flight
from niceeval.testing import Reply, ScriptedModel, Tokens
from tests.support.judges import stand_in, verdict
from tests.support.suites import Suite, finish, wait_for

KEY, SECRET = "a-key-for-the-user-model", "a-secret-in-the-goal"
PRICES = (
    '{"u": Price(input=1000, output=0), "v": Price(input=2000, output=0), "m": Price(input=100, output=0)}'
)
PAID = json.dumps([{"do": "usage", "inputTokens": 10, "outputTokens": 0, "requests": 1}])
WAITS = json.dumps(
    [
        {
            "do": "emit",
            "event": {"type": "input.requested", "request": {"id": "r", "options": [{"id": "ok"}]}},
        },
        {"do": "end", "status": "waiting"},
    ]
)


def play(conversation):
    """Says the lines of its goal, which is a JSON list, and then is done."""
    lines = json.loads(conversation.system.rpartition("Your goal:\n")[2])
    line = [*lines, "[DONE] All is well"][min(len(conversation.messages) // 2, len(lines))]
    if line == "slow":
        time.sleep(1.5)
    return Reply(error=line) if isinstance(line, int) else Reply(line, tokens=Tokens(input=100, output=1))


def simulating(name, *lines, persona="", then=""):
    user = f"User(goal={json.dumps(lines)!r}, persona={persona!r})"
    return f"@define_eval\nasync def {name}(t):\n    talk = await t.simulate({user})\n    {then}\n"


def model(server, name="u"):
    return f'Model(model="{name}", base_url="{server.openai_url}", api_key_env="PLAYER", retries=1)'


def configured(suite, server, options=""):
    suite.write({".env": f"PLAYER={KEY}\nSHOP_TOKEN={SECRET}\n"}).experiment('model="m"')
    return suite.config(f"user_model={model(server)}, pricing={PRICES}, {options}")


@pytest.fixture(scope="module")
def server():
    with ScriptedModel(play, api_key=KEY) as running:
        yield running


EVALS = [
    simulating("plain", PAID, PAID, persona="Terse", then="talk.max_tokens(20)"),
    simulating("thinks", "<think>My goal is secret</think>Hello", then='t.check(t.reply, equals("Hello"))'),
    simulating("asked_again", WAITS, "I suppose so", "OK."),
    simulating("never_chooses", WAITS, "Hm", "Hm", "Hm"),
    simulating("outage", PAID, 503, then='talk.called_tool("refund")'),
    simulating("secret", f"{SECRET} {KEY}"),
    """
import contextlib, time

@define_eval(fixture=lambda: contextlib.nullcontext(time.time()))
async def slow(t):
    await t.simulate(User(goal='["slow"]'))
    t.metric("elapsed", time.time() - t.fixture)

@define_eval
async def leaves(t):
    await t.send("hi")
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(t.new_session().simulate(User(goal='["slow"]')), 0.1)
""",
]


@pytest.fixture(scope="module")
def played(tmp_path_factory, server):
    suite = configured(Suite.scripted(tmp_path_factory.mktemp("models")), server).evals("".join(EVALS))
    suite.output = suite.run("exp", "local", code=3).stdout
    return suite


def test_the_users_spend_is_apart_from_the_agents(played):
    result = played.results["a/plain"]
    assert (result.outcome, result.usage.total_tokens, result.estimated_cost_usd) == ("passed", 20, 0.002)
    assert (result.user_model, result.user_usage.total_tokens, result.user_cost_usd) == ("u", 303, 0.3)
    row = next(row for row in played.latest.attempt_rows() if row["eval_id"] == "a/plain")
    assert (row["user_tokens"], row["user_cost_usd"], row["cost_usd"]) == (303, 0.3, 0.002)
    total = played.latest.summary.user_cost_usd
    assert total == pytest.approx(sum(each.user_cost_usd for each in played.results.values()))
    assert "simulated users" in played.output and f"${total:.2f}, apart from the agent's" in played.output


def test_the_model_gets_plain_text_and_its_thinking_reaches_nobody(played, server):
    assert played.results["a/thinks"].outcome == "passed"
    assert not any({"tools", "response_format"} & request.body.keys() for request in server.requests)


def test_an_answer_that_is_no_option_is_asked_for_again(played):
    turns = played.latest.evidence(played.results["a/asked_again"]).turns
    assert [response.option_id for response in turns[1].responses] == ["ok"]
    result = played.results["a/never_chooses"]
    assert (result.outcome, result.error_kind, result.user_usage.requests) == ("errored", "user", 4)


def test_an_outage_is_retried_and_then_errors_the_attempt(played):
    result = played.results["a/outage"]
    assert (result.outcome, result.error_kind, result.assertions) == ("errored", "user", [])
    assert "simulated user" in result.error and "503" in result.error and "2 requests" in result.error
    assert (result.estimated_cost_usd, result.user_cost_usd, result.user_cost_complete) == (0.001, 0.1, True)


def test_show_has_the_goal_the_persona_and_the_ending(played):
    shown = played.run("show", "a/plain").stdout
    lines = ["simulated user", "goal: [", "persona: Terse", "turn 2", "the user is done: All is well"]
    assert sorted(lines, key=shown.index) == lines


def test_no_secret_is_stored(played):
    stored = b"".join(path.read_bytes() for path in played.latest.folder.rglob("*") if path.is_file())
    assert SECRET.encode() not in stored and KEY.encode() not in stored


def test_rescore_asks_no_model_and_notices_another_user(played, server, tmp_path):
    def figures(suite):
        return {
            name: (r.outcome, r.error, r.user_model, r.user_cost_usd) for name, r in suite.results.items()
        }

    suite, requests = Suite(shutil.copytree(played.root, tmp_path / "copy")), len(server.requests)
    suite.run("rescore", code=3)
    assert figures(suite) == figures(played)
    suite.evals("".join(EVALS).replace("Terse", "Chatty")).run("rescore", code=3)
    result = suite.results["a/plain"]
    assert "another persona" in result.error and result.user_cost_usd == 0.3
    assert len(server.requests) == requests


def test_another_user_model_is_not_cached_and_shows_in_compare(suite, server):
    configured(suite, server).evals(EVALS[0]).run("exp", "local", code=0)
    first = suite.latest.id
    suite.run("exp", "local", "--cached", code=0)
    assert suite.results["a/plain"].reused_from == first
    suite.experiment(f'model="m", user_model={model(server, "v")}').run("exp", "local", "--cached", code=0)
    assert (suite.results["a/plain"].reused_from, suite.results["a/plain"].user_model) == (None, "v")
    compared = json.loads(suite.run("compare", first, suite.latest.id, "--json").stdout)
    assert (compared["costUSD"]["difference"], compared["userCostUSD"]["difference"]) == (0, 0.3)
    assert any("simulated user" in note for note in compared["notes"])


def test_a_budget_counts_the_user_and_so_do_retries(suite, server):
    configured(suite, server).evals(EVALS[0]).run("exp", "local", "--runs", 9, "--budget", 0.5, code=3)
    assert len(suite.latest.attempts) == 2
    broken = json.dumps([{"do": "throw", "message": "busy", "retryable": True}])
    suite.evals(simulating("retried", broken)).experiment("retries=1").run("exp", "local", code=3)
    result = suite.results["a/retried"]
    assert (len(result.retried), result.user_cost_usd, result.user_usage.requests) == (1, 0.2, 2)


def test_a_slow_user_is_off_the_clock_and_is_paid_for_if_the_eval_walks_out(played):
    slow, left = played.results["a/slow"], played.results["a/leaves"]
    assert slow.duration_ms < slow.metrics["elapsed"] * 1000 - 1000
    assert (left.outcome, left.user_cost_usd, left.user_cost_complete) == ("passed", 0.1, True)


def test_a_judge_sees_a_history_as_context_and_never_the_goal(suite, server):
    source = """
@define_eval
async def judged(t):
    session = t.new_session(history=[{"role": "assistant", "content": "Seeded words"}])
    talk = await session.simulate(User(goal='["Own words"]', persona="A hidden persona"))
    talk.judge.closed_qa("Is it polite?")
"""
    with stand_in(lambda request: verdict("Y", "It is.")) as judge:
        configured(suite, server, f'judge=Judge(model="j", base_url="{judge.url}")').evals(source)
        suite.run("exp", "local", code=0)
    [call] = suite.latest.evidence(suite.results["a/judged"]).judge_calls
    assert "Seeded words" in call.question.prompt and "Seeded words" not in call.question.material
    assert "Own words" in call.question.material and "hidden" not in call.question.model_dump_json()


def test_a_run_stopped_by_its_budget_resumes_and_pays_no_user_twice(suite, server):
    before = len(server.requests)
    configured(suite, server).evals(EVALS[0]).run("exp", "local", "--runs", 4, "--budget", 0.5, code=3)
    # What the users of the first two attempts spent counts toward the new budget.
    suite.run("exp", "--resume", "--budget", 0.5, code=3)
    assert len(suite.latest.attempts) == 2
    suite.run("exp", "--resume", "--budget", 5, code=0)
    summary = suite.latest.summary
    assert (summary.user_cost_usd, summary.user_cost_complete) == (pytest.approx(1.2), True)
    assert len(server.requests) - before == 12


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_stopped_while_the_user_writes_resumes_with_a_lower_bound(suite, stop):
    writing, go, key = threading.Event(), threading.Event(), ("local", "a/plain", 1)

    def hesitate(conversation):
        if len(conversation.messages) > 1:
            writing.set()
            go.wait(120)
        return play(conversation)

    with ScriptedModel(hesitate, api_key=KEY) as server:
        process = configured(suite, server).evals(EVALS[0]).start("exp", "local")
        try:
            assert writing.wait(120)
            # A kill loses what a try has spent until it has a record, after its first second.
            wait_for(lambda: (flight := read_flight(suite.latest.folder, key)) and flight.result.user_usage)
            process.send_signal(stop)
            finish(process)
        finally:
            go.set()
        suite.run("exp", "--resume", code=0)
    # An interrupted try keeps what its user had spent. The request in flight is unknown.
    paid = 0.4
    for figures in (suite.results["a/plain"], suite.latest.summary):
        assert (figures.user_cost_usd, figures.user_cost_complete) == (pytest.approx(paid), False)
    suite.run("rescore", code=0)
    result = suite.results["a/plain"]
    assert (result.user_cost_usd, result.user_cost_complete) == (pytest.approx(paid), False)
