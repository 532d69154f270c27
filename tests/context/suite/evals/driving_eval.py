import asyncio
import hashlib
from pathlib import Path

from pydantic import BaseModel
from steps import ask, call, do, emit, end, say, script

from niceeval import define_eval
from niceeval.expect import equals

ECHO_ANSWERS = do("then", steps=[do("input")])


class Order(BaseModel):
    id: int


@define_eval
async def passes_approval(t):
    await t.send(script(ask(action="refund", input={"order": 1}), ECHO_ANSWERS, end("waiting")))
    t.parked()
    assert not t.succeeded().soft()
    request = t.require_input_request(action="refund", input={"order": 1}, option_ids=["deny", "approve"])
    turn = await t.respond("deny")
    t.check(turn.data[0]["responses"], equals([{"requestId": request.id, "optionId": "deny", "text": None}]))
    t.check(t.pending_requests, equals([]))
    t.succeeded()


@define_eval
async def passes_several_requests(t):
    waiting = script(ask("a"), ask("b"), ECHO_ANSWERS, end("waiting"))
    await t.send(waiting)
    each = await t.respond({"a": "approve", "b": "deny"})
    await t.send(waiting)
    every = await t.respond_all("deny")
    chosen = [[answer["optionId"] for answer in turn.data[0]["responses"]] for turn in (each, every)]
    t.check(chosen, equals([["approve", "deny"], ["deny", "deny"]]))


@define_eval
async def passes_free_text(t):
    (await t.send(script(ask(options=()), ECHO_ANSWERS, end("waiting")))).expect_ok()
    t.check((await t.respond(text="blue")).data[0]["responses"][0]["text"], equals("blue"))


@define_eval
async def errors_option_not_offered(t):
    """has no option 'maybe'. It offers approve, deny"""
    await t.send(script(ask(), end("waiting")))
    await t.respond("maybe")


@define_eval
async def errors_ambiguous_respond(t):
    """2 requests are pending"""
    await t.send(script(ask("a"), ask("b"), end("waiting")))
    await t.respond("deny")


@define_eval
async def fails_no_matching_request(t):
    """closest request: action: expected "refund", got "delete\""""
    await t.send(script(ask(action="delete"), end("waiting")))
    t.require_input_request(action="refund")
    raise RuntimeError("it should have stopped")


@define_eval
async def fails_respond_when_nothing_waits(t):
    """the agent is not waiting for input"""
    await t.send("hello")
    await t.respond("deny")


@define_eval
async def fails_parked_but_went_on(t):
    await t.send(script(ask(), say("never mind"), end("waiting")))
    t.parked()


@define_eval
async def fails_failed_turn(t):
    """turn 1 failed: out of ideas"""
    await t.send(script(emit("error", message="out of ideas"), end("failed")))


@define_eval
async def passes_may_fail(t):
    t.check((await t.send(script(end("failed")), may_fail=True)).status, equals("failed"))


@define_eval
async def passes_sessions(t):
    other = t.new_session()
    await asyncio.gather(
        t.send(script(do("capture", id="one"), do("set", key="k", value=1))),
        other.send(script(do("capture", id="two"))),
    )
    mine, theirs = await t.send(script(do("session"))), await other.send(script(do("session")))
    t.check([mine.data[0]["state"], theirs.data[0]["state"]], equals([{"k": 1}, {}]))
    t.check([t.session_id, other.session_id], equals(["one", "two"]))


@define_eval
async def errors_two_turns_at_once(t):
    """this session is in the middle of a turn"""
    await asyncio.gather(t.send(script(do("sleep", seconds=0.2))), t.send("hello"))


@define_eval
async def passes_file(t):
    turn = await t.send_file("driving_eval.py", script(do("input")))
    t.check(
        turn.data[0]["files"][0]["sha256"], equals(hashlib.sha256(Path(__file__).read_bytes()).hexdigest())
    )


@define_eval
async def errors_absent_file(t):
    """absent.pdf cannot be sent: No such file"""
    await t.send_file("absent.pdf")


@define_eval
async def passes_output(t):
    turn = await t.send(script(end(data={"id": 2**63 + 1})))
    turn.output_equals({"id": 2**63 + 1})
    turn.output_matches(Order)
    turn.output_matches({"type": "object", "required": ["id"]})


@define_eval
async def fails_absent_output_is_not_null(t):
    """the turn has no structured output"""
    (await t.send("hello")).output_equals(None)


@define_eval
async def passes_settings_reach_both_sides(t):
    seen = (await t.send(script(do("context")))).data[0]
    wanted = ["m", "low", {"style": "terse"}]
    t.check([seen["model"], seen["reasoningEffort"], seen["flags"]], equals(wanted))
    t.check([t.model, t.reasoning_effort, t.flags], equals(wanted))
    t.check(
        [seen["experimentId"], seen["evalId"]], equals(["local", "driving/passes_settings_reach_both_sides"])
    )


@define_eval
async def passes_editing_what_it_was_handed(t):
    turn = await t.send(script(call("rm", {"path": "/x"}), end(data={"id": 1})))
    t.tool_calls[0].input.clear()
    t.events[0].input.clear()
    turn.data.clear()
    t.called_tool("rm", input={"path": "/x"})
    turn.output_equals({"id": 1})
    assert t.tool_calls[0] in turn.tool_calls


@define_eval
async def passes_sessions_that_overtake(t):
    overtaken = asyncio.Event()

    async def fast(session):
        await session.send("first")
        await t.record("fast", int)
        overtaken.set()
        await session.send("second")

    async def slow(session):
        await session.send(script(do("sleep", seconds=1)))
        await overtaken.wait()
        await t.record("slow", int)

    await asyncio.gather(slow(t.session), fast(t.new_session()))
