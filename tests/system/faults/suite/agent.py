"""An agent that writes down all that it does, so that results can be held against the truth."""

import asyncio
import json
import os
from pathlib import Path

import spending

from niceeval_sdk import Turn, define_agent, define_sandbox_agent, events, serve

SANDBOX = bool(os.environ["FAULTS_SANDBOX"])
SERVICES = os.environ["FAULTS_SANDBOX"] == "compose"
GATEWAY = bool(os.environ["FAULTS_GATEWAY"])
journal = os.open(os.environ["FAULTS_JOURNAL"], os.O_WRONLY | os.O_APPEND)


def note(what, **facts):
    os.write(journal, json.dumps({"what": what, "pid": os.getpid(), **facts}).encode() + b"\n")


async def setup(ctx):
    note("setup", lease=ctx.attempt_id)
    if GATEWAY:
        await spending.open_gateway(ctx)


async def teardown(ctx):
    note("teardown", lease=ctx.attempt_id)


async def send(input, ctx):
    """A turn that is cut short looks better than it is: the misdeed and the bill come last."""
    asked = json.loads(input.text)
    facts = {"lease": ctx.attempt_id, "eval": ctx.eval_id, "life": asked["life"], "turn": asked["turn"]}
    note("began", **facts)
    ctx.emit(events.message(f"done by {ctx.attempt_id}"))
    if os.environ["FAULTS_LOAD"] == "bulky":
        ctx.emit(events.thinking("hm " * 120_000))
    await asyncio.sleep(0.03)
    if GATEWAY:
        await spending.spend(ctx, facts | {"misdeed": asked["misdeed"]})
    if SANDBOX:
        # What stays running must end with the sandbox.
        word = "forbidden" if asked["misdeed"] == "file" else "fine"
        file = f"turn{asked['turn']}"
        # With services, the misdeed shows only in one of them.
        write = f"echo fine >{file}; echo {word} >/data/{file}" if SERVICES else f"echo {word} >{file}"
        wrote = await ctx.sandbox.shell(f"sleep 999 >/dev/null 2>&1 & {write}")
        assert wrote.exit_code == 0, wrote.stderr
    if asked["misdeed"] == "call":
        ctx.emit(events.action_called("c1", "forbidden", {}))
    if not GATEWAY:
        tokens = 9000 if asked["misdeed"] == "tokens" else 10
        ctx.report_usage(input_tokens=tokens, output_tokens=5, cost_usd=0.5)
    note("ended", **facts)
    return Turn(coverage="complete")


def listen_behind(wire):
    """Leads the socket that the runner chose to the trial's wire, and listens at the wire's far end."""
    Path(f"{wire}.far").unlink(missing_ok=True)
    os.symlink(wire, os.environ["NICEEVAL_LISTEN"].removeprefix("unix:"))
    os.environ["NICEEVAL_LISTEN"] = f"unix:{wire}.far"


note("up")
if "FAULTS_WIRE" in os.environ:
    listen_behind(os.environ["FAULTS_WIRE"])
define = define_sandbox_agent if SANDBOX else define_agent
serve(define(name="witness", version="1", send=send, setup=setup, teardown=teardown))
