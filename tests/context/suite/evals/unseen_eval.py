import asyncio
import json
import re

from steps import ask, call, do, end, say, script, usage

from niceeval import define_eval
from niceeval.expect import conforms, equals, excludes, includes, is_true, make_assertion, matches, satisfies

PARTIAL = end(coverage="partial", coverageNote="a line was lost")
DONE = end(coverage="complete")
RM = re.compile("rm -rf")


def unavailable(handle):
    return handle.optional().score is None


@define_eval
async def passes_calls_that_cannot_be_read(t):
    for given in (None, '{"command": "rm -r', "rm -rf /"):
        turn = await t.send(script(call("sh", given), DONE))
        assert unavailable(turn.not_called_tool("sh", input={"command": RM}))
        assert unavailable(turn.called_tool("sh", input={"command": RM}, count=0))
        assert unavailable(turn.not_called_tool("sh", output=lambda text: "x" in text))
        assert not turn.called_tool("sh", input={"command": RM}).soft()
        turn.not_called_tool("sh", input={"command": RM}, status="failed")
    turn = await t.send(script(call("sh", {"command": ["rm -rf /"]}), DONE))
    assert unavailable(turn.not_called_tool("sh", input={"command": matches(RM)}))
    turn = await t.send(script(call("sh", id="lost", status="failed")[1], DONE))
    assert unavailable(turn.not_called_tool("refund"))


@define_eval
async def passes_json_text(t):
    text = json.dumps({"city": "Malmö", "days": [1]})
    blocks = [{"type": "text", "text": text}]
    for given in (text, json.dumps(text), blocks, {"content": blocks}):
        turn = await t.send(script(call("f", given, given), DONE))
        for wanted in (
            {"city": "Malmö"},
            dict,
            lambda value: value["days"] == [1],
            re.compile("Malmö"),
            includes("Malmö"),
            conforms({"type": "object", "required": ["days"]}) & excludes("Lund"),
            equals(json.loads(text)),
        ):
            turn.called_tool("f", input=wanted, output=wanted)
            assert turn.not_called_tool("f", output=wanted).soft().score == 0
        for other in ({"city": "Lund"}, excludes("Malmö"), ~equals(json.loads(text))):
            turn.not_called_tool("f", input=other)
    turn = await t.send(script(call("f", text, "42"), DONE))
    turn.called_tool("f", input=text, output=42)
    turn.called_tool("f", input=lambda raw: raw.startswith("{"), output="42")


@define_eval
async def passes_mcp_names(t):
    for prefix in ("mcp__shop__", "mcp_shop__", "mcp_shop_", "shop__", "shop.", "mcp__my_shop__"):
        turn = await t.send(script(call(f"{prefix}find_order"), DONE))
        turn.called_tool("find_order", count=1)
        turn.called_tool(re.compile("^find_order$"))
        turn.tool_order("find_order")
        assert turn.not_called_tool("find_order").soft().score == 0
        assert not turn.called_tool("order").soft()
        assert not turn.called_tool("shop").soft()


@define_eval
async def passes_with_a_warning_on_an_unknown_prefix(t):
    """ "shop_refund" was not counted as "refund\""""
    await t.send(script(call("shop_refund"), DONE))
    t.not_called_tool("refund")
    assert not t.called_tool("refund").soft()


@define_eval
async def passes_partial_coverage(t):
    """read `reply` of a turn with partial coverage: turn 1 may have lost events: a line was lost"""
    await t.send(script(call("f", status=None), say("shipped"), PARTIAL))
    t.check(t.reply, includes("shipped"))
    assert "shipped" in t.reply
    assert unavailable(t.check(t.reply, excludes("password")))
    assert unavailable(t.check(t.events, satisfies(lambda events: len(events) < 9)))
    assert unavailable(t.events_satisfy(lambda events: len(events) < 9))
    assert unavailable(t.called_tool("f", status="pending"))
    assert t.events_satisfy(lambda events: not events).soft().score == 0
    assert unavailable((await t.send(script(ask(), end("waiting", coverage="partial")))).parked())


@define_eval
async def errors_reading_a_partial_turn(t):
    """reading reply
    reading tool_calls
    reading events"""
    await t.send(script(PARTIAL))
    assert "password" not in t.reply
    assert not t.tool_calls
    assert not t.events


@define_eval
async def fails_a_false_verdict(t):
    """too few events
    wrong order"""
    await t.send(script(call("f", {"order": 1}), DONE))
    t.events_satisfy(lambda _: (False, "too few events"))
    t.called_tool("f", input={"order": lambda _: {"passed": False, "reason": "wrong order"}})


@define_eval
async def errors_returning_a_false_verdict(t):
    """it returned False"""
    await t.send("hi")
    return False, "no"


@define_eval(min_score=1 / 3)
async def passes_rounding(t):
    t.check(0, make_assertion("third", lambda _: 1 / 3)).points(1)
    t.check(0, make_assertion("sum", lambda _: 0.7 + 0.1)).gate(0.8)


async def verify(t):
    await asyncio.sleep(30)
    helper(t)


def helper(t):
    t.check(False, is_true)


@define_eval
async def errors_a_forgotten_gather(t):
    """still running verify()"""
    await t.send("hi")
    asyncio.gather(verify(t), verify(t))


@define_eval
async def errors_a_forgotten_wrapped_task(t):
    """still running verify()"""
    await t.send("hi")
    asyncio.ensure_future(asyncio.wait_for(verify(t), 60))  # noqa: RUF006


@define_eval
async def errors_a_pending_assert(t):
    """still running wait()"""

    async def wait():
        assert await asyncio.sleep(30)

    asyncio.create_task(wait())  # noqa: RUF006
    await t.send("hi")


@define_eval
async def passes_a_heartbeat_and_a_cancelled_task(t):
    async def beat():
        while True:
            t.log("alive")
            await asyncio.sleep(30)

    tasks = [asyncio.create_task(verify(t)), asyncio.create_task(beat())]
    await t.send(script(do("log", text="hi")))
    tasks[0].cancel()


@define_eval
async def errors_reading_a_part_of_the_usage(t):
    """reading usage
    turn 2 reported no token counts"""
    await t.send(script(usage()))
    await t.send("hi")
    assert t.usage.total_tokens < 100


@define_eval
async def errors_one_request_of_a_partial_turn(t):
    """may have lost events"""
    await t.send(script(ask(), end("waiting", coverage="partial")))
    t.require_input_request()
