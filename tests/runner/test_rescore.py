import json

import pytest

RECORDED = """
    import os, random
    from contextlib import asynccontextmanager

    @asynccontextmanager
    async def tenant():
        assert not os.path.exists("ran")
        yield random.random()

    @define_eval(fixture=tenant)
    async def e(t):
        open("ran", "w").close()
        await t.send(script(call("refund"), usage(model="m"), ask(), end("waiting")))
        await t.respond("deny")
        await t.new_session().send("other")
        t.metric("outside", t.fixture + await t.record("luck", random.random))
        t.called_tool("lookup")
"""


@pytest.fixture
def recorded(suite):
    suite.evals(RECORDED).run("exp", code=1)
    return suite.experiment(agent="launch('absent')")


def test_an_edited_assertion_is_graded_on_the_recording(recorded):
    first = recorded.latest
    recorded.config("pricing={'m': Price(input=1e6, output=0)}")
    recorded.evals(RECORDED.replace('"lookup"', '"refund"')).run("rescore", "--json", "out.json", code=0)
    (result,) = recorded.latest.attempts
    assert recorded.latest.info.rescored_from == result.reused_from == first.id
    assert (result.metrics, result.estimated_cost_usd) == (first.attempts[0].metrics, 10)
    assert json.loads((recorded.root / "out.json").read_text())["passed"] == 1
    assert recorded.latest.evidence(result).events[1] == first.evidence(first.attempts[0]).events[1]


def test_what_was_not_recorded_is_errored_by_name(recorded):
    edits = {
        ('send("other")', 'send("changed")'): 'now sends "changed", where it sent "other"',
        ('respond("deny")', 'respond("approve")'): 'now sends "approve"',
        ('"luck"', '"chance"'): "record('chance'), which was not recorded",
        ('t.called_tool("lookup")', 'await t.send("more")'): '"more", which was not recorded',
        ('send("other")', 'send("other", ["../steps.py"])'): "other files",
    }
    # Each rescore goes back to the paid run, so the one before it loses nothing.
    for (old, new), message in edits.items():
        recorded.evals(RECORDED.replace(old, new)).run("rescore", code=3)
        (result,) = recorded.latest.attempts
        assert (result.error_kind, message in result.error) == ("replay", True), result.error
        assert result.usage.total_tokens == 15


def test_a_later_turn_is_not_graded_without_those_before_it(suite):
    source = (
        "@define_eval\nasync def e(t):\n    await t.send('write')\n    await t.new_session().send('read')"
    )
    suite.evals(source).run("exp", code=0)
    suite.evals(source.replace("await t.send('write')", "pass")).run("rescore", code=3)
    assert 'no longer sends "write"' in suite.latest.attempts[0].error


def test_a_masked_value_cannot_turn_a_failure_into_a_pass(suite):
    suite.evals("""
        import os
        @define_eval
        async def leak(t):
            await t.send(os.environ["MY_TOKEN"])
            t.check(t.reply, satisfies(lambda text: os.environ["MY_TOKEN"] not in text))

        @define_eval
        async def unaffected(t):
            await t.send(os.environ["MY_TOKEN"])
            t.succeeded()
    """)
    suite.run("exp", env={"MY_TOKEN": "a-secret-value"}, code=1)
    suite.run("rescore", env={"MY_TOKEN": "a-secret-value"}, code=3)
    assert [each.outcome for each in suite.latest.attempts] == ["errored", "passed"]


def test_an_edited_eval_is_not_graded_on_masked_evidence(suite):
    source = """
        KEY = "-".join(["sk", "launch", "value"])

        @define_eval
        async def edited(t):
            await t.send(script(say(KEY)))
            t.events_satisfy(lambda events: True)

        @define_eval
        async def untouched(t):
            await t.send(script(say(KEY)))
            t.succeeded()

        @define_eval
        async def names_the_key(t):
            t.check("text", excludes(KEY))
    """
    suite.experiment(agent="scripted(MY_KEY='sk-launch-value')").evals(source).run("exp", code=0)
    suite.evals(source.replace("events: True", "events: 'sk-' not in events[0].text")).run("rescore", code=3)
    assert [each.outcome for each in suite.latest.attempts] == ["errored", "passed", "passed"]
    assert "sk-launch-value" not in (suite.latest.folder / "summary.json").read_text()


def test_editing_a_failing_case_out_of_its_id_is_no_pass(suite):
    source = "@define_eval(cases=['hi', 'WRONG'])\nasync def e(t, case):\n    t.check('hi', equals(case))"
    suite.evals(source).run("exp", code=1)
    assert "give them an `id`" in suite.evals(source.replace("WRONG", "STILL")).run("rescore", code=3).output
    assert "Deleted 0 runs" in suite.run("clean", "--keep", 1, code=0).stdout
