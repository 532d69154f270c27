import re

from steps import ask, call, emit, end, say, script

from niceeval import define_eval
from niceeval.expect import equals, includes

REFUND = call(
    "refund", {"order": 1024, "why": {"code": "late", "days": 3}, "ids": [1, 2], "n": 1}, {"ok": True}
)


@define_eval
async def passes_matching(t):
    await t.send(script(REFUND, call("Bash", {"cmd": "ls"}, id="c2", tool="shell", targets=["ls -l"])))
    t.called_tool("refund", input={"why": {"code": "late"}}, output={"ok": True}, status="completed", count=1)
    t.called_tool("refund", input={"ids": [1, 2], "order": lambda n: n > 1000})
    t.called_tool("refund", input={"why": {"code": re.compile("at"), "days": equals(3)}})
    t.called_tool("Bash", target="ls -l")
    t.called_tool("shell", target=re.compile("^ls"))
    t.not_called_tool("refund", input={"ids": [1]})
    t.not_called_tool("refund", input={"n": True})
    t.not_called_tool("refund", input={"order": re.compile("late")})
    t.not_called_tool("refund", status="failed")
    t.called_tool("absent", count=0)
    t.max_tool_calls(2)
    t.tool_order("refund", "shell")
    t.no_failed_actions()
    t.succeeded()


@define_eval
async def fails_with_the_closest_call(t):
    """called_tool("refund", input={"order": 1042})
    order: expected 1042, got 1024"""
    await t.send(script(REFUND))
    t.called_tool("refund", input={"order": 1042})


@define_eval
async def fails_count(t):
    """expected 1 matching call, got 2"""
    await t.send(script(REFUND, REFUND))
    t.called_tool("refund", count=1)


@define_eval
async def fails_order(t):
    """the order was: b, a"""
    await t.send(script(call("b"), call("a")))
    t.tool_order("a", "b")


@define_eval
async def fails_call_in_a_second_session(t):
    """it called: refund"""
    await t.send("hello")
    await t.new_session().send(script(REFUND))
    t.session.not_called_tool("refund").require()
    t.not_called_tool("refund")


@define_eval
async def passes_ids_that_restart(t):
    first = await t.send(script(call("a", output=1)))
    second = await t.send(script(call("b", output=2)))
    t.check([(each.name, each.output) for each in t.tool_calls], equals([("a", 1), ("b", 2)]))
    first.not_called_tool("b")
    second.not_called_tool("a")


@define_eval
async def passes_result_in_a_later_turn(t):
    await t.send(script(call("refund", status=None), ask(), end("waiting")))
    t.called_tool("refund", status="pending")
    t.not_called_tool("refund", status="completed")
    later = await t.send(script(emit("action.result", callId="c1", status="rejected")))
    later.called_tool("refund", status="rejected")
    t.called_tool("refund", count=1)
    t.no_failed_actions()


@define_eval
async def passes_result_with_no_call(t):
    await t.send(script(emit("action.result", callId="x", status="completed")))
    t.called_tool("unknown")


@define_eval
async def fails_failed_action(t):
    """failed: lookup"""
    await t.send(script(call("lookup", status="failed")))
    t.no_failed_actions()


@define_eval
async def passes_subagents_and_skills(t):
    turn = await t.send(
        script(
            say("outer"),
            emit("subagent.called", callId="s", name="helper", remoteUrl="http://h"),
            call("Skill", tool="load_skill", targets=["pdf"], parentCallId="s"),
            say("inner", parentCallId="s"),
            emit("subagent.completed", callId="s", status="completed"),
        )
    )
    t.called_subagent("helper", status="completed", count=1, remote_url="http://h")
    t.loaded_skill("pdf")
    t.check(turn.message, equals("outer"))
    assert not t.message_includes("inner").soft()
    assert not t.used_no_tools().soft()


@define_eval
async def passes_events(t):
    await t.send(script(emit("thinking", text="hm"), call("a"), emit("compaction"), say("done")))
    t.event("message", count=1)
    t.not_event("error")
    t.event_order("thinking", "action.result", "message")
    t.events_satisfy(lambda events: len(events) == 5)
    t.message_includes(re.compile("^do"))
    t.check(t.reply, includes("done"))
    t.max_duration(500)


@define_eval
async def errors_misspelt_event_type(t):
    """Did you mean 'action.called'?"""
    await t.send("hello")
    t.not_event("action.caled")
