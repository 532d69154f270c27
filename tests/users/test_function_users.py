"""Simulations whose user is a function: how they end, approvals, mistakes and replay."""

import shutil

import pytest

from tests.support.suites import Suite

EVALS = """
import os
def says(*lines):
    waiting, views = iter(lines), []
    def user(view):
        assert not os.environ.get("REPLAYING")
        views.append(view)
        return next(waiting, None)
    user.views = views
    return user

def live(check):
    if not os.environ.get("REPLAYING"):
        assert check()

@define_eval
async def scope(t):
    await t.send(script(call("before"), say("Earlier")))
    talk = await t.simulate(says(script(call("during"), say("One")), "Two"))
    await t.send(script(call("after")))
    t.check((talk.ending, talk.reply, len(talk.turns)), equals(("done", "Two", 2)))
    talk.called_tool("during")
    talk.max_tool_calls(1)

@define_eval
async def sees(t):
    session = t.new_session(history=[
        {"role": "system", "content": "hidden"}, {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello"}])
    hidden = [emit("thinking", text="hidden"), *call("hidden"), say("hidden", parentCallId="c1")]
    user = says(script(say("A"), hidden, say("B"), end(data="hidden")))
    await session.simulate(user)
    live(lambda: [m["content"] for m in user.views[0].messages] == ["Hi", "Hello"])
    live(lambda: [(view.turn, view.reply) for view in user.views] == [(0, "Hello"), (1, "A\\n\\nB")])

@define_eval
async def approvals(t):
    asks = [ask("r1", prompt="Sure?", action="refund", input={"order": 7}), ask("r2", (), prompt="Why?")]
    user = says(script(asks, do("then", steps=[do("input")]), end("waiting")), "Deny.", "It broke")
    talk = await t.simulate(user)
    answers = [(r["requestId"], r["optionId"], r["text"]) for r in talk.turns[1].data[0]["responses"]]
    t.check(answers, equals([("r1", "deny", None), ("r2", None, "It broke")]))
    live(lambda: user.views[1].reply == 'Sure?\\nAction: refund {"order": 7}\\nOptions: approve, deny')

@define_eval
async def endings(t):
    async def ended(*lines, **options):
        talk = await t.new_session().simulate(says(*lines), **options)
        return talk.ending, len(talk.turns), talk.reason
    async def second(turn):
        return turn.message == "b"
    t.check(await ended("a", "b", "c", max_turns=2), equals(("max_turns", 2, "")))
    t.check(await ended("a", "b", max_turns=2), equals(("done", 2, "")))
    t.check(await ended(script(ask(), end("waiting")), max_turns=1), equals(("max_turns", 1, "")))
    t.check(await ended("a", "b", "c", until=second), equals(("until", 2, "")))
    t.check(await ended("a", "[GIVE UP] No use"), equals(("gave_up", 1, "No use")))
    t.check(await ended("a", "Go ahead [DONE]", "c"), equals(("done", 2, "")))

@define_eval
async def parallel(t):
    async def customer(name, pause, turns):
        async def user(view):
            assert not os.environ.get("REPLAYING")
            await asyncio.sleep(pause)
            return f"{name}{view.turn}" if view.turn < turns else None
        async def until(turn):
            return await t.record(f"until {name}", lambda: False)
        talk = await t.new_session().simulate(user, until=until)
        t.check(await t.record(name, lambda: talk.reply), equals(f"{name}{turns - 1}"))
    await asyncio.gather(customer("slow", 0.07, 3), customer("fast", 0.01, 9), customer("mid", 0.03, 4))

@define_eval
async def one_stops_the_other(t):
    async def thinks_for_ever(view):
        return "a" if view.turn == 0 else await asyncio.Event().wait()
    async def stops():
        await t.simulate(says("a", "b", "c"))
        t.require(1, equals(2))
    async with asyncio.TaskGroup() as group:
        group.create_task(t.new_session().simulate(thinks_for_ever))
        await stops()

@define_eval
async def agent_fails(t):
    talk = await t.simulate(says(script(end("failed")), "never sent"))
    t.check((talk.ending, len(talk.turns)), equals(("agent_failed", 1)))

@define_eval(limits=Limits(tool_calls=1))
async def over_a_limit(t):
    await t.simulate(says(*[script(call("a"))] * 5))
"""
MISTAKES = {
    'await t.simulate("Refund it")': "simulate takes User(goal=...) or a function",
    "await t.simulate(lambda: None)": "a function of one argument",
    'await t.simulate(User(goal="x"))': "no model plays the simulated user",
    'await t.simulate(User(goal=" "))': "goal",
    'await t.simulate(lambda v: "a", max_turns=0)': "max_turns is a whole number",
    'await t.simulate(lambda v: "a", until="done")': "until takes a function",
    'await t.simulate(lambda v: "a", until=lambda turn: turn.called_tool("x"))': "must not be an assertion",
    "await t.simulate(lambda v: 7)": "returns text, or None",
    "await t.simulate(lambda v: 1 / 0)": "ZeroDivisionError",
    "await t.simulate(lambda v: None)": "the simulated user sent no message",
    'await t.simulate(lambda v: script(ask(), end("waiting")))': "none of the options: approve, deny",
    't.simulate(lambda v: "a")': "simulate() was never awaited",
    'await t.simulate(lambda v: t.send("a"))': "a simulated user is talking in this session",
}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    suite = Suite.scripted(tmp_path_factory.mktemp("users")).evals(EVALS)
    suite.run("exp", "local", code=1)
    return suite


def verdicts(suite):
    return {
        name: (result.outcome, result.error, [(each.name, each.outcome) for each in result.assertions])
        for name, result in suite.results.items()
    }


@pytest.mark.parametrize("name", ["scope", "sees", "approvals", "endings", "parallel"])
def test_a_talk_goes_as_its_eval_expects(played, name):
    result = played.results[f"a/{name}"]
    assert result.outcome == "passed", result
    assert (result.user_usage, result.user_cost_usd, result.user_cost_complete) == (None, None, True)


def test_a_failed_turn_ends_the_talk_and_fails_the_attempt(played):
    failed, checked = played.results["a/agent_fails"].assertions
    assert (failed.name, failed.outcome, checked.outcome) == ("send()", "failed", "passed")
    assert failed.location.startswith("evals/a_eval.py:")


def test_a_limit_cuts_a_talk_short(played):
    result = played.results["a/over_a_limit"]
    [simulation] = played.latest.evidence(result).simulations
    assert (result.outcome, simulation.turns, simulation.ending) == ("failed", [1, 2], None)


def test_rescore_calls_no_user_and_keeps_parallel_sessions_in_order(played, tmp_path):
    suite = Suite(shutil.copytree(played.root, tmp_path / "copy"))
    suite.run("rescore", code=1, env={"REPLAYING": "1"})
    assert verdicts(suite) == verdicts(played)
    assert suite.results["a/one_stops_the_other"].outcome == "failed"
    before, after = (each.latest.evidence(each.results["a/parallel"]) for each in (played, suite))
    assert [turn.text for turn in after.turns] == [turn.text for turn in before.turns]
    assert [each.turns for each in after.simulations] == [each.turns for each in before.simulations]


def test_rescore_refuses_a_longer_talk(played, tmp_path):
    suite = Suite(shutil.copytree(played.root, tmp_path / "copy"))
    suite.evals(EVALS.replace("until=second", "until=None")).run("rescore", code=3, env={"REPLAYING": "1"})
    assert "goes on for longer than was recorded" in suite.results["a/endings"].error


def test_a_mistake_errors_the_attempt_and_names_its_cause(suite):
    suite.evals("".join(f"@define_eval\nasync def m{n}(t):\n    {line}\n" for n, line in enumerate(MISTAKES)))
    suite.run("exp", "local", code=3)
    for n, said in enumerate(MISTAKES.values()):
        result = suite.results[f"a/m{n}"]
        assert result.outcome == "errored" and said in result.error, result
