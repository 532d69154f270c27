"""What is lost outside a turn, and what a judge makes of late events, live and in a rescore."""

import json
from pathlib import Path

import pytest

from tests.support.judges import stand_in, verdict
from tests.support.suites import Suite

ADAPTER = Path(__file__).with_name("late_adapter.py")
BROKEN = ["breaks", "bad json", "lease breaks", "bad json on the lease"]
ENDINGS = [*BROKEN, "newer event", "refunds", "fine", "unimplemented"]

EVALS = f"""
    @define_eval(cases=[{{"id": each}} for each in {ENDINGS}])
    async def e(t, case):
        await t.send(case["id"])
        t.message_includes("hello").label("seen")
        t.not_called_tool("refund").label("absent")
        t.check(t.tool_calls, equals([])).label("checked")
        t.max_cost(1).label("cost")
        t.max_tokens(99).label("tokens")
        t.judge.closed_qa("answer:Y").label("judged")
        t.judge.closed_qa("answer:Y", on="text").label("judged apart")
        t.judge.closed_qa("answer:N").soft().label("condemned")
        assert len(t.events) == 1 and t.usage.total_tokens == 11
"""
SDK_ADAPTER = """
    import asyncio
    from niceeval_sdk import Turn, define_agent, events, serve

    async def send(input, ctx):
        if input.text == "huge":
            ctx.state["last"] = lambda: ctx.emit(events.message("x" * (65 << 20)))
        else:
            asyncio.get_running_loop().call_later(0.2, ctx.emit, events.action_called("c", "refund", {}))
        return Turn(events=[events.message("hello")], coverage="complete")

    serve(define_agent(name="late", send=send, teardown=lambda ctx: ctx.state.get("last", int)()))
"""
SDK_EVALS = """
    @define_eval
    async def huge(t):
        await t.send("huge")
        t.not_called_tool("refund")

    @define_eval
    async def waits(t):
        await t.send("background")
        while not t.tool_calls:
            await asyncio.sleep(0.05)
        t.judge.closed_qa("answer:Y")
"""


def as_told(body):
    return verdict(body["messages"][-1]["content"].split("answer:")[1][0], "As told.")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    suite = Suite.scripted(tmp_path_factory.mktemp("late")).write({"adapter.py": SDK_ADAPTER})
    suite.evals(EVALS).experiment('evals=["a"]', agent=f"launch({str(ADAPTER)!r})")
    suite.evals(SDK_EVALS, "sdk").experiment('evals=["sdk"]', "sdk", 'launch("../adapter.py")')
    with stand_in(as_told) as server:
        suite.config(f'judge=Judge(model="m", base_url="{server.url}", retries=0)')
        suite.run("exp", code=3)
        live = suite.latest
        suite.run("rescore", code=3)
    return {"live": live, "rescore": suite.latest}


@pytest.fixture(params=["live", "rescore"])
def run(runs, request):
    return runs[request.param]


def attempt(run, name):
    return next(each for each in run.attempts if each.id == name)


def named(result, outcome):
    return {each.label or each.name for each in result.assertions if each.outcome == outcome}


@pytest.mark.parametrize("ending", BROKEN)
def test_a_stream_that_breaks_leaves_a_lower_bound_and_proves_no_absence(run, ending):
    result = attempt(run, f"a/e/{ending}")
    assert (result.outcome, result.estimated_cost_usd) == ("errored", 0.25)
    assert not result.cost_complete and not result.usage_complete
    assert named(result, "passed") >= {"seen", "judged apart"}
    assert named(result, "unavailable") == {
        *("absent", "checked", "cost", "tokens", "judged", "reading events", "reading usage")
    }
    assert "events may have been lost after turn 1" in result.error


def test_a_late_event_of_an_unknown_type_proves_no_absence_and_leaves_the_cost_whole(run):
    result = attempt(run, "a/e/newer event")
    assert named(result, "unavailable") == {"absent", "checked", "judged", "reading events"}
    assert result.cost_complete and "does not know" in result.error


@pytest.mark.parametrize("ending", ["fine", "unimplemented"])
def test_a_teardown_that_loses_nothing_changes_nothing(run, ending):
    result = attempt(run, f"a/e/{ending}")
    assert (result.outcome, result.cost_complete) == ("passed", True)


def test_a_late_event_that_the_sdk_cut_makes_coverage_partial(runs):
    result = attempt(runs["live"], "sdk/huge")
    assert result.outcome == "errored" and "was cut" in result.error
    assert attempt(runs["rescore"], "sdk/huge").outcome == "errored"


def test_a_judges_approval_is_withdrawn_if_more_came_after_it_looked(run):
    result = attempt(run, "a/e/refunds")
    assert named(result, "unavailable") == {"judged", "reading events"}
    assert next(each.score for each in result.assertions if each.label == "condemned") == 0


def test_a_judge_is_shown_the_late_events_that_came_before_it_looked(run, runs):
    result = attempt(run, "sdk/waits")
    [call] = run.evidence(result).judge_calls
    assert (result.outcome, call.reused) == ("passed", run is runs["rescore"])
    assert json.loads(call.question.material) == [
        {"assistant": "hello"},
        {"tool_call": "refund", "id": "c", "input": {}},
    ]
