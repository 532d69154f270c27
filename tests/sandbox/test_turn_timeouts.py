"""`t.send(timeout=)`: a turn with a clock of its own, which is graded as far as it got."""

import asyncio

import pytest

from niceeval.model import AttemptError
from niceeval.runner.deadline import Deadline

ADAPTER = """
    import asyncio
    from contextlib import suppress
    from niceeval_sdk import Turn, define_sandbox_agent, events, serve

    BUSY = "while :; do echo x >> {0}; sleep 0.02; done"

    async def setup(ctx):
        await ctx.sandbox.spawn("sh", "-c", BUSY.format("resident"), outlive=True)
        await ctx.sandbox.shell("until [ -e resident ]; do sleep 0.02; done")

    async def send(input, ctx):
        ctx.report_usage(input_tokens=10, output_tokens=5, cost_usd=0.25)
        if input.text == "quick":
            await ctx.sandbox.shell("echo done > later")
            return Turn(events=[events.message("Done.")], coverage="complete")
        await ctx.sandbox.shell(f"setsid sh -c '{BUSY.format('daemon')}' & {BUSY.format('own')}")
        await asyncio.sleep(600)

    serve(define_sandbox_agent(name="slow", version="1", send=send, setup=setup))
"""

EVALS = """
    @define_eval
    async def graded(t):
        turn = await t.send("work", timeout=3)
        t.check((turn.timed_out, turn.status), equals((True, "cancelled")))
        sizes = await t.sandbox.shell("wc -c * | cksum; sleep 0.3; wc -c * | cksum")
        t.check(len(set(sizes.stdout.splitlines())), equals(1))
        again = await t.send("quick", timeout=500)
        t.check(again.timed_out, equals(False))
        t.sandbox.file_changed("later")

    @define_eval
    async def unknown(t):
        await t.send("work", timeout=3)
        t.not_called_tool("shell")

    @define_eval
    async def unfinished(t):
        await t.send("work", timeout=3)
        t.succeeded()

    @define_eval
    async def bad(t):
        await t.send("work", timeout=0)
"""


def test_a_cut_turn_is_graded_at_rest_as_partial_evidence_and_replayed(suite):
    suite.write({"adapter.py": ADAPTER}).experiment("sandbox=host()", agent='launch("../adapter.py")')
    suite.evals(EVALS)
    for command in ("exp", "rescore"):
        ran = suite.run(command)
        results = {id.rpartition("/")[2]: result for id, result in suite.results.items()}
        outcomes = {id: result.outcome for id, result in results.items()}
        expected = {"graded": "passed", "unknown": "errored", "unfinished": "failed", "bad": "errored"}
        assert outcomes == expected, ran.output
        assert "cut at its timeout of 3 s" in results["unknown"].error
        assert "timeout in seconds above 0" in results["bad"].error
        assert not results["graded"].cost_complete
        assert results["graded"].estimated_cost_usd >= 0.25
    suite.evals(EVALS.replace("timeout=3", "timeout=30"))
    assert "with timeout=30, and it was cut at 3 s" in suite.run("rescore").output


async def test_a_turn_with_its_own_clock_leaves_the_attempt_all_its_time():
    deadline, steps = Deadline(0.5), []

    async def attempt():
        async with deadline.step("in the eval"):
            with deadline.exempt():
                await asyncio.sleep(0.6)
            steps.append("turn")
            await asyncio.sleep(600)

    with pytest.raises(AttemptError, match=r"timed out after 0\.5 s"):
        await attempt()
    assert steps == ["turn"]
    assert deadline.used >= 1.09
