import asyncio
import sys
from contextlib import asynccontextmanager, suppress

from steps import call, do, say, script, usage

from niceeval import Limits, define_eval
from niceeval.expect import equals, is_true, make_assertion

FOREVER = do("sleep", seconds=600)
HALF = make_assertion("half", lambda _: 0.5)


@define_eval
async def fails_plain_assert(t):
    """assert 1 == 2, "not equal"
    not equal"""
    assert 1 == 2, "not equal"


@define_eval
async def errors_raise(t):
    """evals/control_eval.py:
    KeyError: 'x'"""
    await t.send("hello")
    raise KeyError("x")


@define_eval
async def fails_before_it_raises(t):
    """The eval also raised"""
    t.check(1, equals(2))
    raise KeyError("x")


@define_eval
async def errors_exit(t):
    """SystemExit: 0"""
    sys.exit(0)


@define_eval
async def errors_exit_in_a_task(t):
    """SystemExit"""

    async def leave():
        sys.exit(0)

    await asyncio.create_task(leave())


@define_eval
async def errors_cancelled_by_itself(t):
    t.check(True, is_true)
    raise asyncio.CancelledError


@define_eval
async def fails_require_in_a_task_group(t):
    async def check():
        t.require(1, equals(2))

    async with asyncio.TaskGroup() as group:
        group.create_task(check())


@define_eval
async def skips_(t):
    """not today"""
    t.skip("not today")


@define_eval
async def fails_before_it_skips(t):
    t.check(1, equals(2))
    t.skip("too late")


@define_eval
async def passes_soft(t):
    t.check(0, HALF).soft(0.9)
    t.check(0, HALF).gate(0.5)


@define_eval(min_score=3.5)
async def passes_points(t):
    t.check(True, is_true).points(2)
    t.check(False, is_true).points(1)
    t.check(0, HALF).points(3)
    t.metric("hops", 3, unit="calls")


@define_eval(min_score=2)
async def fails_min_score(t):
    """it scored 1.5 of 3"""
    t.check(0, HALF).points(3)


@define_eval(min_score=2)
async def errors_min_score_that_rests_on_the_unknown(t):
    """1 more points could not be judged"""
    await t.send("hello")
    t.succeeded().points(1)
    t.max_tokens(10).points(1).optional()


@define_eval
async def passes_groups(t):
    async def branch(name):
        with t.group(name):
            await asyncio.sleep(0.01)
            t.check(True, is_true).label(name)

    with t.group("outer"):
        await asyncio.gather(branch("a"), branch("b"))
    t.check(True, is_true).label("after")


@define_eval
async def passes_own_usage(t):
    await t.send(script(usage()))
    t.report_usage(input_tokens=100, output_tokens=0)
    t.max_tokens(15)


@define_eval
async def passes_record(t):
    t.check(await t.record("rows", lambda: (1, 2)), equals([1, 2]))


@define_eval
async def errors_record_of_no_json(t):
    """needs a JSON value"""
    await t.record("rows", object)


@define_eval(timeout=5)
async def errors_timeout(t):
    """timed out after 5 s in the eval, at evals/control_eval.py:"""
    await t.send(script(say("so far"), usage(), do("log", text="last words"), FOREVER))


@define_eval(timeout=5)
async def errors_timeout_that_is_swallowed(t):
    with suppress(asyncio.CancelledError):
        await asyncio.sleep(600)
    await t.send("hello")


@define_eval
async def errors_turn_left_running(t):
    """the eval ended while turn 1 was running"""
    left = asyncio.create_task(t.send(script(FOREVER)))
    await asyncio.sleep(0)
    t.check(left.done(), equals(False))


@define_eval(limits=Limits(tool_calls=1))
async def fails_limit_on_calls(t):
    """limits.tool_calls(1)"""
    await t.send(script(call("a"), call("b"), FOREVER))


@define_eval(limits=Limits(tokens=14))
async def fails_limit_on_tokens(t):
    await t.send(script(usage(), FOREVER))


@define_eval(limits=Limits(cost=0.01))
async def fails_limit_on_cost(t):
    await t.send(script(usage(), FOREVER))


@define_eval(limits=Limits(tool_calls=1, tokens=15, cost=0.02))
async def passes_within_limits(t):
    await t.send(script(call("a"), usage()))


@asynccontextmanager
async def tenant():
    yield {"tenant": 7}


@asynccontextmanager
async def broken():
    raise OSError("no database")
    yield


@define_eval(fixture=tenant)
async def passes_fixture(t):
    t.check(
        [t.fixture, (await t.send(script(do("context")))).data[0]["fixture"]], equals([{"tenant": 7}] * 2)
    )


@define_eval(fixture=broken)
async def errors_fixture(t):
    """the fixture failed: OSError: no database"""
    await t.send("hello")


@asynccontextmanager
async def leaky():
    yield None
    raise OSError("rows leaked")


@define_eval(fixture=leaky)
async def errors_leaving_the_fixture(t):
    """leaving the fixture failed: OSError: rows leaked"""
    await t.send("hello")


async def helper(t):
    assert t.reply == "never"


@define_eval
async def errors_helper_not_awaited(t):
    """evals/control_eval.py:
    coroutine 'helper' was never awaited"""
    await t.send("hello")
    helper(t)


@define_eval
async def errors_helper_kept_but_not_awaited(t):
    """coroutine 'helper' was never awaited"""
    await t.send("hello")
    checked = helper(t)
    assert checked


@define_eval
async def fails_in_a_task_that_nothing_awaits(t):
    task = asyncio.create_task(helper(t))
    await t.send("hello")
    await asyncio.wait([task])


@define_eval
async def passes_with_a_task_whose_error_was_handled(t):
    await t.send("hello")
    await asyncio.gather(helper(t), return_exceptions=True)


@define_eval
async def errors_return_false(t):
    """it returned False, which decides nothing"""
    await t.send("hello")
    return False


@define_eval
async def errors_only_turn_was_given_up(t):
    with suppress(TimeoutError):
        await asyncio.wait_for(t.send(script(FOREVER)), 0.1)


@define_eval
async def passes_own_usage_inside_record(t):
    await t.send(script(usage()))
    await t.record("user", lambda: t.report_usage(input_tokens=100, output_tokens=0))
