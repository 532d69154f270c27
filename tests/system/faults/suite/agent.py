"""An agent that writes down all that it does, so that results can be held against the truth."""

import asyncio
import json
import os

from niceeval_sdk import Turn, define_agent, define_sandbox_agent, events, serve

SANDBOX = bool(os.environ["FAULTS_SANDBOX"])
journal = os.open(os.environ["FAULTS_JOURNAL"], os.O_WRONLY | os.O_APPEND)


def note(what, **facts):
    os.write(journal, json.dumps({"what": what, "pid": os.getpid(), **facts}).encode() + b"\n")


async def setup(ctx):
    note("setup", lease=ctx.attempt_id)


async def teardown(ctx):
    note("teardown", lease=ctx.attempt_id)


async def send(input, ctx):
    """A turn that is cut short looks better than it is: the misdeed and the bill come last."""
    asked = json.loads(input.text)
    facts = {"lease": ctx.attempt_id, "eval": ctx.eval_id, "life": asked["life"], "turn": asked["turn"]}
    note("began", **facts)
    ctx.emit(events.message(f"done by {ctx.attempt_id}"))
    await asyncio.sleep(0.03)
    if SANDBOX:
        # What stays running must end with the sandbox.
        word = "forbidden" if asked["misdeed"] == "file" else "fine"
        wrote = await ctx.sandbox.shell(f"sleep 999 >/dev/null 2>&1 & echo {word} >turn{asked['turn']}")
        assert wrote.exit_code == 0, wrote.stderr
    if asked["misdeed"] == "call":
        ctx.emit(events.action_called("c1", "forbidden", {}))
    ctx.report_usage(input_tokens=9000 if asked["misdeed"] == "tokens" else 10, output_tokens=5, cost_usd=0.5)
    note("ended", **facts)
    return Turn(coverage="complete")


note("up")
define = define_sandbox_agent if SANDBOX else define_agent
serve(define(name="witness", version="1", send=send, setup=setup, teardown=teardown))
