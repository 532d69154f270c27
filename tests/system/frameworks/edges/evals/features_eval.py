"""What only some frameworks have. The experiments say which."""

from niceeval import define_eval
from niceeval.expect import equals


@define_eval
async def structured(t):
    (await t.send("Answer in JSON")).output_equals({"city": "Leeds"})


@define_eval
async def unfit_output(t):
    """The model answers in words, which is the agent's fault and not the adapter's."""
    turn = await t.send("Hello, JSON", may_fail=True)
    t.check(turn.status, equals("failed"))


@define_eval
async def out_of_turns(t):
    turn = await t.send("Go round in circles", may_fail=True)
    t.check(turn.status, equals("failed"))
    t.event("error")


@define_eval
async def handoff(t):
    await t.send("Hand over")
    t.called_subagent("Billing", status="completed", count=1)
    t.called_tool("agent_task", status="completed", count=1)
    t.check((await t.send("What kind of shop is this?")).message[:14], equals("I do not know."))


@define_eval
async def hidden_agent(t):
    """The calls of an agent that runs as a tool are not in the run, but its tokens are."""
    turn = await t.send("Delegate")
    t.event_order("subagent.called", "subagent.completed")
    t.check(t.not_called_tool("track_parcel").optional().score, equals(None))
    t.check(turn.usage.requests, equals(4))


async def nested(t, prompt, tool):
    await t.send(prompt)
    t.called_tool(tool, status="completed", count=1)
    outer, inner = t.tool_calls
    t.check(
        (inner.name, inner.status, inner.parent_call_id), equals(("track_parcel", "completed", outer.call_id))
    )
    t.check(t.usage.requests, equals(4))


@define_eval
async def nested_graph(t):
    await nested(t, "Delegate", "research")


@define_eval
async def subagent(t):
    await nested(t, "Use a subagent", "agent_task")
    t.event_order("subagent.called", "subagent.completed")


@define_eval
async def built_in_tools(t):
    await t.send("Do some work")
    t.called_tool("file_write", status="completed")
    t.called_tool("shell", target="echo no; exit 3", status="failed")
    t.events_satisfy(lambda events: any(getattr(event, "code", None) == 3 for event in events))
    t.event_order("thinking", "message")


@define_eval
async def policy(t):
    """The application itself says no."""
    await t.send("Break the rules")
    t.succeeded()
    t.check([(call.name, call.status) for call in t.tool_calls], equals([("refund", "rejected")]))


@define_eval
async def client_tool(t):
    turn = await t.send("Ask the page")
    t.called_tool("locate", output={"city": "York"}, status="completed", count=1)
    t.check((turn.message, turn.usage.requests), equals(("Done.", 2)))


@define_eval
async def gate(t):
    """A denied call is `rejected` only if the graph did not run it."""
    await t.send("Refund order 1042.")
    await t.respond("deny")
    t.called_tool("refund", status="rejected" if t.flags["variant"] == "gate" else "completed", count=1)


@define_eval
async def breakpoint(t):
    await t.send("Refund order 1042.")
    t.parked()
    await t.respond("continue")
    t.called_tool("refund", status="completed", count=1)


@define_eval
async def hidden_work(t):
    """A node calls a model and a tool, and keeps both out of the messages."""
    for _ in range(2):
        turn = await t.send("Hello")
        t.check((turn.message, turn.usage.requests), equals(("by hand", 1)))
        t.check(turn.used_no_tools().optional().score, equals(None))
