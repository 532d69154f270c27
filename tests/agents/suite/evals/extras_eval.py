import os
import re

from niceeval import define_eval
from niceeval.expect import equals, includes


@define_eval
async def everything(t):
    if os.environ.get("NETWORK") == "model":
        await t.new_session().send("[look]")
        holders = 'grep -rlE "$WANTED" "$HOME" /tmp /workspace'
        token = await t.sandbox.shell(holders, env={"WANTED": "niceeval-[0-9a-f]{40}"})
        key = await t.sandbox.shell(holders, env={"WANTED": os.environ["OPENAI_API_KEY"]})
        t.check(token.stdout, includes("/seen"))
        t.check((key.stdout, key.exit_code), equals(("", 1)))
    can = t.flags["can"]
    wanted = [
        "attached",
        "skill",
        "unknown",
        "leak",
        *(name for name in ("plugin", "mcp", "delegate", "blocked") if name in can),
    ]
    turn = await t.send_file("notes.txt", " ".join(f"[{name}]" for name in wanted))
    turn.called_tool("shell", output=re.compile("Buy oranges"))
    turn.loaded_skill("tidy")
    turn.called_tool("load_skill", target="tidy", status="completed", count=1)
    turn.called_tool("no_such_tool", status="failed", count=1)
    if "blocked" in can:  # Codex refuses this command, and its stdout never mentions it.
        turn.called_tool("shell", target="rm -rf nothing-here", status="rejected")
    if "plugin" in can:
        turn.loaded_skill("greet")
    if "mcp" in can:
        t.check([str(call.output) for call in turn.tool_calls], includes("sleet in Oslo"))
    if "delegate" in can:
        turn.called_tool("agent_task", status="completed", count=1)
        turn.event("subagent.completed", count=1)
        turn.called_tool("shell", output=re.compile("from-child"), count=1)
    t.check(
        [change.path for change in t.sandbox.diff], equals(["child.txt"] * ("delegate" in can) + ["key.txt"])
    )

    stranger = await t.new_session().send("What did I ask?")
    t.check(stranger.message, equals("I remember: []"))


@define_eval
async def compaction(t):
    await t.send("[compact]")
    await t.send("Go on.")
    t.event("compaction", count=1)
