from niceeval import define_eval
from niceeval.expect import equals


@define_eval
async def deny_then_approve(t):
    await t.send("[touch]")
    t.parked()
    t.require_input_request(input={"command": "touch first.txt"})
    t.called_tool("shell", status="pending", count=1)
    await t.respond("deny")
    t.require_input_request(input={"command": "touch second.txt"})
    await t.respond("approve")
    t.succeeded()
    t.called_tool("shell", target="touch first.txt", status="rejected")
    t.called_tool("shell", target="touch second.txt", status="completed")
    t.check([change.path for change in t.sandbox.diff], equals(["second.txt"]))


@define_eval
async def move_on(t):
    await t.send("[touch]")
    t.parked()
    await t.send("[stop]")
    t.succeeded()
    t.called_tool("shell", status="rejected", count=1)
    t.check(await t.sandbox.exists("first.txt"), equals(False))
