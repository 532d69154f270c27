import asyncio

from steps import ask, call, do, end, say, script, usage

from niceeval import Limits, define_eval
from niceeval.expect import equals, excludes

DONE = end(coverage="complete")


def later(*steps):
    """A turn whose steps come after its end. Teardown waits for them."""
    return script(say("ok"), usage(), do("later", seconds=0.5, steps=list(steps)), DONE)


async def arrival(t):
    while not any(each.status == "completed" for each in t.tool_calls):
        await asyncio.sleep(0.05)


@define_eval
async def passes_between_turns(t):
    await t.send(later(*call("refund")))
    await arrival(t)
    t.called_tool("refund", count=1)
    await t.send(script(call("mail"), DONE))
    t.session.tool_order("refund", "mail")
    t.succeeded()


@define_eval
async def fails_what_was_not_there_yet(t):
    """no calls"""
    await t.send(later(*call("refund")))
    t.called_tool("refund")


@define_eval
async def fails_in_teardown(t):
    """with what arrived after the turn: it called: refund"""
    await t.send(later(*call("refund")))
    assert t.not_called_tool("refund")


@define_eval
async def fails_a_late_result(t):
    """failed: refund"""
    called, result = call("refund", status="failed")
    await t.send(script(called, do("later", seconds=0.5, steps=[result]), DONE))
    t.session.no_failed_actions()


@define_eval
async def passes_what_the_late_call_does_not_touch(t):
    turn = await t.send(later(*call("audit")))
    t.not_called_tool("refund")
    turn.not_called_tool("refund")
    assert t.reply == "ok"


@define_eval
async def passes_though_a_later_turn_ends_the_call(t):
    called, result = call("refund")
    await t.send(script(called, DONE))
    t.called_tool("refund", status="pending")
    await t.send(script(result, do("later", seconds=0.5, steps=[say("bye")]), DONE))


@define_eval
async def passes_in_another_session(t):
    other = t.new_session()
    await other.send(script(DONE))
    await t.send(later(*call("refund")))
    other.used_no_tools()


@define_eval
async def errors_on_a_turn(t):
    """whether what arrived outside a turn belongs here: 1 call: refund"""
    (await t.send(later(*call("refund")))).used_no_tools()


@define_eval
async def errors_after_a_later_turn(t):
    """whether what arrived outside a turn belongs here"""
    await t.send(script(DONE))
    t.not_called_tool("refund")
    await t.send(later(*call("refund")))


@define_eval
async def fails_a_check_of_the_calls(t):
    """with what arrived after the turn"""
    await t.send(later(*call("refund")))
    t.check(t.tool_calls, equals([]))


@define_eval
async def errors_a_plain_assert(t):
    """reading tool_calls
    which the eval did not see"""
    await t.send(later(*call("refund")))
    assert not t.tool_calls


@define_eval
async def errors_a_late_reply(t):
    """it includes "password\""""
    await t.send(later(say("the password")))
    t.check(t.reply, excludes("password"))


@define_eval(limits=Limits(tool_calls=0))
async def fails_a_limit_on_calls(t):
    """limits.tool_calls(0)"""
    await t.send(later(*call("refund")))
    await arrival(t)
    await t.send(script(say("more"), do("sleep", seconds=30)))


@define_eval(limits=Limits(tokens=100))
async def fails_usage(t):
    """with what arrived after the turn: cost $1.03
    used 1,020 tokens"""
    await t.send(later(usage(1000)))
    t.max_cost(0.5)


@define_eval
async def errors_a_soft_result_that_the_eval_used(t):
    """the eval used its result"""
    await t.send(later(*call("refund")))
    assert t.not_called_tool("refund").soft()


@define_eval
async def fails_a_second_request(t):
    """2 pending requests match"""
    await t.send(script(ask("a"), do("later", seconds=0.5, steps=[ask("b")]), end("waiting")))
    t.require_input_request()
