"""What reaches the model of a history, and what comes of servers' quirks."""

from niceeval import define_eval
from niceeval.expect import equals


def call(id, name, arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


HISTORY = [
    {"role": "user", "content": "I am Ada. Look at my orders."},
    {
        "role": "assistant",
        "content": [call("a", "find_order", {"order": 1042}), call("b", "retired_tool", {})],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": "a", "content": '{"item": "saddle"}'},
            {"type": "tool_result", "tool_use_id": "b", "content": "It broke.", "is_error": True},
        ],
    },
    {"role": "assistant", "content": "You bought a saddle."},
]


@define_eval
async def system(t):
    await t.new_session(history=[{"role": "system", "content": "The customer is a member."}]).send(
        "Who am I?"
    )
    t.succeeded()


@define_eval
async def history(t):
    session = t.new_session(history=HISTORY)
    await session.send("First of two")
    await session.send("Second of two")
    t.used_no_tools()
    t.check([event.type for event in t.events].count("message"), equals(2))


@define_eval
async def thoughts(t):
    await t.send("Think aloud")
    t.check(t.reply, equals("Sydney"))


@define_eval
async def one_id(t):
    await t.send("Use one id")
    t.called_tool("find_order", output={"item": "saddle"})
    t.called_tool("track_parcel", output={"city": "Leeds"})
    t.check(len({call.call_id for call in t.tool_calls}), equals(2))


@define_eval
async def cut(t):
    turn = await t.send("Run out of tokens", may_fail=True)
    t.check(turn.status, equals("failed"))


@define_eval
async def busy(t):
    await t.send("Hit the rate limit")


@define_eval
async def quota(t):
    await t.send("Spend the quota")
