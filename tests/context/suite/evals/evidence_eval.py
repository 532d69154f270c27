from steps import call, do, end, say, script, usage

from niceeval import Limits, define_eval
from niceeval.expect import equals, is_true

PARTIAL = end(coverage="partial", coverageNote="a line was lost")


@define_eval
async def passes_usage(t):
    await t.send(script(usage(10, 5, cacheReadTokens=3, cacheWriteTokens=2)))
    t.max_tokens(20)
    assert not t.max_tokens(19).soft()
    t.max_cost(0.025)
    assert not t.max_cost(0.024).soft()


@define_eval
async def errors_no_usage(t):
    """turn 1 reported no token counts
    turn 1 reported no usage"""
    await t.send("hello")
    t.max_tokens(1000)
    t.max_cost(1)


@define_eval
async def errors_one_turn_without_usage(t):
    """turn 2 reported no token counts"""
    await t.send(script(usage()))
    await t.send("hello")
    t.max_tokens(1000)


@define_eval
async def fails_limit_already_broken(t):
    """used 15 tokens"""
    await t.send(script(usage()))
    await t.send("hello")
    t.max_tokens(10)


@define_eval
async def errors_no_price(t):
    """has no price for unheard-of"""
    await t.send(script(usage(model="unheard-of")))
    t.max_cost(1)


@define_eval
async def passes_optional(t):
    await t.send("hello")
    t.check(t.max_tokens(1000).optional().score, equals(None))


@define_eval
async def errors_soft_but_not_optional(t):
    await t.send("hello")
    t.max_tokens(1000).soft()


@define_eval(limits=Limits(tokens=100))
async def errors_limit_that_cannot_be_watched(t):
    """limits.tokens(100)"""
    await t.send("hello")


@define_eval
async def passes_absence(t):
    (await t.send("hello")).used_no_tools()
    (await t.send(script(end(coverage="complete")))).used_no_tools()


@define_eval
async def errors_absence_under_partial_coverage(t):
    """turn 1 may have lost events: a line was lost"""
    await t.send(script(call("a"), PARTIAL))
    t.called_tool("a")
    handles = (t.not_called_tool("b"), t.no_failed_actions(), t.max_tool_calls(5), t.not_event("error"))
    assert all(each.score is None for each in (*handles, t.called_tool("a", count=1)))


@define_eval
async def fails_presence_under_partial_coverage(t):
    await t.send(script(call("a"), PARTIAL))
    t.not_called_tool("a")


@define_eval
async def fails_word_only_in_the_prompt(t):
    await t.send(script(do("log", text="banana"), say("apple")))
    t.message_includes("banana")


@define_eval
async def passes_last_turn_without_text(t):
    await t.send("hello")
    await t.send(script(call("a")))
    t.check(t.reply, equals(""))


@define_eval
async def errors_forgotten_await(t):
    """evals/evidence_eval.py:
    send() was never awaited"""
    t.send("hello")
    t.check(True, is_true)


@define_eval
async def errors_forgotten_await_before_a_miss(t):
    """send() was never awaited"""
    await t.send("hello")
    t.send(script(call("a")))
    t.called_tool("a")


@define_eval
async def errors_assertion_before_send(t):
    """used_no_tools() has nothing to judge yet"""
    t.used_no_tools()


@define_eval
async def errors_empty(t):
    """sent nothing and checked nothing"""


@define_eval
async def errors_adapter_throws_after_a_miss(t):
    """boom"""
    await t.send("hello")
    t.called_tool("a")
    await t.send(script(do("throw", message="boom")))


@define_eval
async def errors_adapter_throws_into_a_catch_all(t):
    try:
        await t.send(script(do("throw", message="boom")))
    except BaseException:
        t.check(True, is_true)


@define_eval
async def errors_no_judge(t):
    """No judge is set"""
    await t.send("hello")
    t.judge.closed_qa("Is it polite?")


@define_eval
async def errors_no_sandbox(t):
    """t.sandbox exists only for sandbox agents"""
    await t.sandbox.exists("a")


@define_eval
async def errors_target_that_was_not_given(t):
    """the adapter gave no target for rm"""
    await t.send(script(call("rm", {"path": "/x"})))
    assert t.called_tool("rm", target="/x", count=0).score is None
    t.not_called_tool("rm", target="/x")


@define_eval
async def errors_predicate_that_gives_a_generator(t):
    """always counts as true"""
    await t.send("hello")
    t.events_satisfy(lambda events: (event.type == "error" for event in events))
