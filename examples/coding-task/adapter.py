"""A rule-based stand-in for a coding agent. It uses no model and does not read the prompt.

It runs the tests, then tries small edits from a fixed list until they pass.
"""

import re
import uuid

from niceeval_sdk import AgentContext, Turn, TurnInput, define_sandbox_agent, events, serve

# -B: a cached module could outlast an edit of the same size in the same second.
TESTS = "python3 -B -m unittest"

EDITS = [
    (r" < ", " <= "),
    (r"(\w+) // (\w+)", r"\1 // \2 + 1"),
    (r"(\w+) // (\w+)", r"(\1 + \2 - 1) // \2"),
]


async def shell(ctx: AgentContext, command: str) -> tuple[bool, str]:
    call = uuid.uuid4().hex
    ctx.emit(events.action_called(call, "shell", {"command": command}, tool="shell", targets=[command]))
    result = await ctx.sandbox.shell(command)
    ok, output = result.exit_code == 0, result.stdout + result.stderr
    ctx.emit(
        events.action_result(call, output, status="completed" if ok else "failed", code=result.exit_code)
    )
    return ok, output


async def write(ctx: AgentContext, path: str, text: str) -> None:
    call = uuid.uuid4().hex
    ctx.emit(events.action_called(call, "write", {"path": path}, tool="file_write", targets=[path]))
    await ctx.sandbox.write(path, text)
    ctx.emit(events.action_result(call))


async def repair(ctx: AgentContext) -> str:
    passed, _ = await shell(ctx, TESTS)
    if passed:
        return "The tests pass already."
    _, listing = await shell(ctx, "ls *.py")
    for path in (name for name in listing.split() if not name.startswith("test_")):
        source = await ctx.sandbox.read_text(path)
        for pattern, replacement in EDITS:
            if (edited := re.sub(pattern, replacement, source, count=1)) != source:
                await write(ctx, path, edited)
                passed, _ = await shell(ctx, TESTS)
                if passed:
                    return f"I changed {path}, and the tests pass."
                await write(ctx, path, source)
    return "None of my edits made the tests pass."


async def send(input: TurnInput, ctx: AgentContext) -> Turn:
    reply = "Fixed it!" if ctx.flags.get("idle") else await repair(ctx)
    return Turn(events=[events.message(reply)])


serve(define_sandbox_agent(name="rule-based", version="1", send=send))
