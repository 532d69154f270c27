import re

from niceeval import define_eval
from niceeval.expect import equals, includes


@define_eval
async def converse(t):
    await t.send("[touch]")
    t.require_input_request(display=re.compile("touch first.txt"))
    await t.respond("approve")
    t.called_tool("shell", target=re.compile("touch first.txt"), status="completed")
    await t.respond("deny")
    t.succeeded()
    t.called_tool("shell", target=re.compile("touch second.txt"), status="rejected")
    t.check([change.path for change in t.sandbox.diff], equals(["first.txt"]))

    await t.send("[mcp]")
    while t.pending_requests:
        await t.respond("approve")
    t.check([str(call.output) for call in t.tool_calls], includes("sleet in Oslo"))
    t.check((await t.send("What did I ask?")).message, equals("I remember: ['touch', 'mcp']"))
