from niceeval import Limits, define_eval
from niceeval.expect import equals


@define_eval
async def bad_key(t):
    await t.send("[401]")


@define_eval
async def outage(t):
    await t.send("[503]")


@define_eval(limits=Limits(tool_calls=1))
async def endless(t):
    await t.send("[endless]")


@define_eval
async def out_of_turns(t):
    turn = await t.send("[endless]", may_fail=True)
    t.check(turn.status, equals("failed"))
    t.check(turn.usage.requests, equals(2))
